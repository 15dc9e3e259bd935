package mongodb

import (
	"context"
	"errors"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// insertAll returns the documents' own failures, if all the others are stored for good.
func (k *sink) insertAll(ctx context.Context, documents []bson.Raw) (failures []mongo.WriteError, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	if err := k.connect(); err != nil {
		return nil, err
	}
	db := k.client.Database(k.database)
	if k.concern == nil {
		if k.concern, err = k.safeConcern(ctx, db); err != nil {
			return nil, err
		}
	}
	for done := 0; done < len(documents); {
		n := k.buildCommand(documents[done:])
		err := db.RunCommand(ctx, bson.Raw(k.command)).Err()
		some, ok := errors.AsType[mongo.WriteException](err)
		if err != nil && (!ok || some.WriteConcernError != nil) {
			return nil, err
		}
		for _, failure := range some.WriteErrors {
			failure.Index += done
			failures = append(failures, failure)
		}
		done += n
	}
	return failures, nil
}

// safeConcern returns a write concern that waits for the journal on this kind of server.
func (k *sink) safeConcern(ctx context.Context, db *mongo.Database) (bson.Raw, error) {
	var hello struct {
		ReplicaSet string `bson:"setName"`
		Router     string `bson:"msg"`
	}
	if err := db.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil {
		return nil, err
	}
	replicas := k.replicas
	if hello.ReplicaSet == "" && hello.Router == "" {
		// A standalone MongoDB 8 answers w:majority before its journal is written, even with j:true.
		replicas = 1
	}
	return bson.Marshal(bson.D{{Key: "w", Value: replicas}, {Key: "j", Value: true}})
}

// buildCommand makes an insert command of as many documents as fit, and returns how many.
// The driver's InsertMany would copy and decode each one again, which costs more than making it.
func (k *sink) buildCommand(documents []bson.Raw) (n int) {
	start, command := bsoncore.AppendDocumentStart(k.command[:0])
	command = bsoncore.AppendStringElement(command, "insert", k.collection)
	// Unordered, so that a refused or repeated document does not keep out those after it.
	command = bsoncore.AppendBooleanElement(command, "ordered", false)
	command = bsoncore.AppendDocumentElement(command, "writeConcern", k.concern)
	array, command := bsoncore.AppendArrayElementStart(command, "documents")
	// The server allows a command a little more than one largest document.
	for ; n < len(documents) && (n == 0 || len(command)+len(documents[n]) <= maxDocumentBytes); n++ {
		command = bsoncore.AppendDocumentElement(command, strconv.Itoa(n), documents[n])
	}
	command, _ = bsoncore.AppendArrayEnd(command, array) // These fail only for a start out of range.
	k.command, _ = bsoncore.AppendDocumentEnd(command, start)
	return n
}
