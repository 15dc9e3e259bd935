package mongodb

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	duplicateKey = 11000

	tooLarge    = "too large"
	invalid     = "invalid document"
	unindexable = "cannot be indexed"
)

// refusalReasons holds the server's codes that blame the document. Any other, such as a
// shard that is down or a disk that is full, may pass, and is retried.
var refusalReasons = map[int]string{
	2:            invalid, // BadValue
	14:           invalid, // TypeMismatch
	15:           invalid, // Overflow: nested too deeply
	52:           invalid, // DollarPrefixedFieldName
	57:           invalid, // DottedFieldName
	61:           invalid, // ShardKeyNotFound
	121:          "failed validation",
	171:          unindexable, // CannotIndexParallelArrays
	10334:        tooLarge,    // BSONObjectTooLarge
	duplicateKey: "duplicate key",
	16746:        unindexable, // an ambiguous field name in an array
	16755:        unindexable, // bad geometry
	16766:        unindexable, // an array in a hashed index
	17261:        unindexable, // a text index's language is no string
	17262:        unindexable, // a text index's language is unknown
	17280:        unindexable, // KeyTooLong
}

// storedEarlier reports whether the event's own _id is what collided. The message reads
// "E11000 duplicate key error collection: <name> index: <index> dup key: <values>", and the
// values are the event's, so only the first "index:" counts.
func storedEarlier(failure mongo.WriteError) bool {
	_, index, _ := strings.Cut(failure.Message, " index: ")
	return failure.Code == duplicateKey && strings.HasPrefix(index, "_id_ ")
}
