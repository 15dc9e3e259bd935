// Package mongodb is the mongodb sink, which inserts one document for each event.
package mongodb

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/spillwaylog/spillway/agent/component"
)

// Sink registers the mongodb sink.
var Sink = component.SinkType{
	Name: "mongodb", Aliases: []string{"org.riderzen.flume.sink.MongoSink"},
	New: func(_ *component.Env, s *component.Settings) component.Sink { return &sink{config: readConfig(s)} },
}

// maxDocumentBytes is the server's limit.
const maxDocumentBytes = 16 << 20

type sink struct {
	config
	target *mongo.Collection
}

func (k *sink) BatchOptions() component.BatchOptions {
	return component.BatchOptions{MaxEvents: k.batchSize, MaxBytes: 8 << 20}
}

func (k *sink) Start(context.Context) error {
	if k.needsDNS() { // which may be down for a while, like the server
		return nil
	}
	return k.connect()
}

// connect does not wait for a server.
func (k *sink) connect() error {
	client, err := mongo.Connect(k.clientOptions())
	if err == nil {
		k.target = client.Database(k.database).Collection(k.collection)
	}
	return err
}

func (k *sink) Deliver(ctx context.Context, batch component.Batch) error {
	if k.target == nil {
		if err := k.connect(); err != nil {
			return err
		}
	}
	var refusals component.Refusals
	documents, indexes := make([]bson.Raw, 0, len(batch.Events)), make([]int, 0, len(batch.Events))
	k.builder.reset()
	for i, event := range batch.Events {
		if document := k.builder.build(batch.ID(i), event); len(document) > maxDocumentBytes {
			refusals = append(refusals, component.Refusal{Index: i, Reason: tooLarge})
		} else {
			documents, indexes = append(documents, document), append(indexes, i)
		}
	}
	failures, err := k.insert(ctx, documents)
	if err != nil {
		return err
	}
	for _, failure := range failures {
		if storedEarlier(failure.WriteError) {
			continue
		}
		reason, forGood := refusalReasons[failure.Code]
		if !forGood {
			return failure
		}
		refusals = append(refusals, component.Refusal{Index: indexes[failure.Index], Reason: reason, Detail: failure.Message})
	}
	return refusals.Err()
}

// insert returns the documents' own failures, if all the others are stored for good.
func (k *sink) insert(ctx context.Context, documents []bson.Raw) ([]mongo.BulkWriteError, error) {
	if len(documents) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	// Unordered, so that a refused or repeated document does not keep out those after it.
	_, err := k.target.InsertMany(ctx, documents, options.InsertMany().SetOrdered(false))
	if bulk, ok := errors.AsType[mongo.BulkWriteException](err); ok && bulk.WriteConcernError == nil {
		return bulk.WriteErrors, nil
	}
	return nil, err
}

func (k *sink) Stop(ctx context.Context) error {
	if k.target == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, goodbyeTimeout)
	defer cancel()
	return k.target.Database().Client().Disconnect(ctx)
}
