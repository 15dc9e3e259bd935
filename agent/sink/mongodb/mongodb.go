// Package mongodb is the mongodb sink, which inserts one document for each event.
package mongodb

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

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
	client *mongo.Client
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
func (k *sink) connect() (err error) {
	if k.client == nil {
		k.client, err = mongo.Connect(k.clientOptions())
	}
	return err
}

// open returns the collection, with a write concern that is safe on the kind of server behind it.
func (k *sink) open(ctx context.Context) (*mongo.Collection, error) {
	if err := k.connect(); err != nil {
		return nil, err
	}
	var hello struct {
		ReplicaSet string `bson:"setName"`
		Router     string `bson:"msg"`
	}
	db := k.client.Database(k.database)
	if err := db.RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil {
		return nil, err
	}
	// A standalone MongoDB 8 answers w:majority before its journal is written, even with j:true.
	concern := writeconcern.WriteConcern{W: 1, Journal: new(true)}
	if hello.ReplicaSet != "" || hello.Router != "" {
		concern.W = k.replicas
	}
	return db.Collection(k.collection, options.Collection().SetWriteConcern(&concern)), nil
}

func (k *sink) Deliver(ctx context.Context, batch component.Batch) error {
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
func (k *sink) insert(ctx context.Context, documents []bson.Raw) (_ []mongo.BulkWriteError, err error) {
	if len(documents) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, k.timeout)
	defer cancel()
	if k.target == nil {
		if k.target, err = k.open(ctx); err != nil {
			return nil, err
		}
	}
	// Unordered, so that a refused or repeated document does not keep out those after it.
	_, err = k.target.InsertMany(ctx, documents, options.InsertMany().SetOrdered(false))
	if bulk, ok := errors.AsType[mongo.BulkWriteException](err); ok && bulk.WriteConcernError == nil {
		return bulk.WriteErrors, nil
	}
	if err != nil {
		k.target = nil // The server may come back as another kind.
	}
	return nil, err
}

func (k *sink) Stop(ctx context.Context) error {
	if k.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, goodbyeTimeout)
	defer cancel()
	return k.client.Disconnect(ctx)
}
