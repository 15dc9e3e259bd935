// Package mongodb is the mongodb sink, which inserts one document for each event.
package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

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
	// concern is nil until the kind of server is known.
	concern bson.Raw
	command []byte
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
	failures, err := k.insertAll(ctx, documents)
	if err != nil {
		k.concern = nil // The server may come back as another kind.
		return err
	}
	for _, failure := range failures {
		if storedEarlier(failure) {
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

func (k *sink) Stop(ctx context.Context) error {
	if k.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, goodbyeTimeout)
	defer cancel()
	return k.client.Disconnect(ctx)
}
