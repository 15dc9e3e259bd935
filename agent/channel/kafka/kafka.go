// Package kafka is the Kafka channel, which keeps its events in a topic.
package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/internal/flumeavro"
	"github.com/spillwaylog/spillway/agent/internal/kafkaclient"
	"github.com/spillwaylog/spillway/agent/internal/retry"
)

// Channel registers the Kafka channel.
var Channel = component.ChannelType{Name: "kafka", Aliases: []string{"org.apache.flume.channel.kafka.KafkaChannel"}, New: newChannel}

type channel struct {
	env         *component.Env
	topic       string
	flumeFormat bool
	producer    *kafkaclient.Producer
	consumer    *kafkaclient.Consumer
	outage      retry.Outage
}

func newChannel(env *component.Env, s *component.Settings) component.Channel {
	s.Alias("kafka.topic", "topic")
	s.Ignore("capacity", "transactionCapacity", "kafka.pollTimeout", "pollTimeout", "kafka.producer.delivery.timeout.ms")
	c := &channel{env: env, topic: s.Word("kafka.topic", "flume-channel"), flumeFormat: s.Bool("parseAsFlumeEvent", true)}
	kafkaclient.CheckTopic(s, "kafka.topic", c.topic)
	start := "earliest"
	if !s.Bool("readSmallestOffset", true) {
		start = "latest"
	}
	brokers := kafkaclient.ReadBrokers(s)
	c.producer = kafkaclient.ReadProducer(env, s, brokers)
	c.consumer = kafkaclient.ReadConsumer(env, s, brokers, start, kgo.ConsumeTopics(c.topic))
	s.Describef("%s on %s, group %s", c.topic, strings.Join(brokers, ","), c.consumer.Group)
	return c
}

func (c *channel) Start(context.Context) error {
	if err := c.consumer.Start(); err != nil {
		return err
	}
	return c.producer.Start()
}

func (c *channel) Stop(context.Context) error {
	c.producer.Close()
	c.consumer.Close()
	return nil
}

// Put waits out an outage, which pushes back on the source as a full channel does.
func (c *channel) Put(ctx context.Context, events []component.Event) error {
	records, err := c.records(events)
	if err != nil {
		return err
	}
	for pause := (retry.Backoff{}); ; {
		failures := c.producer.Send(ctx, records)
		if len(failures) == 0 {
			c.outage.Recovered(c.env.Logger, "writing to Kafka again")
			return nil
		}
		var left []kgo.Record
		for i := range records {
			if failures[i] == nil {
				continue
			}
			left, err = append(left, records[i]), failures[i]
			if kafkaclient.Objection(err) != "" || c.producer.HeaderNamedNoPartition(&records[i], err) {
				return fmt.Errorf("%w: Kafka refused one of the events: %w", component.ErrInDoubt, err)
			}
		}
		c.outage.Failed(c.env.Logger, "cannot write to Kafka; retrying", err)
		if records = left; pause.Wait(ctx) != nil {
			return fmt.Errorf("%w: %w", component.ErrInDoubt, err)
		}
	}
}

// records copies the events, as the client may read them after Put has given up.
func (c *channel) records(events []component.Event) ([]kgo.Record, error) {
	size := 0
	for _, event := range events {
		size += len(event.Body) + 32*(1+len(event.Headers))
	}
	values, records := make([]byte, 0, size), make([]kgo.Record, len(events))
	for i, event := range events {
		start := len(values)
		if c.flumeFormat {
			values = flumeavro.AppendEvent(values, event)
		} else {
			values = append(values, event.Body...)
		}
		var ok bool
		if records[i], ok = c.producer.Record(c.topic, event.Headers, values[start:]); !ok {
			return nil, fmt.Errorf("the partition header of event %d of the batch is not a partition's number", i+1)
		}
		if !c.producer.Fits(&records[i]) {
			return nil, fmt.Errorf("%w: an event of %d bytes is over kafka.producer.max.request.size", component.ErrTooLarge, len(records[i].Value))
		}
	}
	return records, nil
}

func (c *channel) Take(ctx context.Context, limits component.TakeOptions) (component.Tx, error) {
	lease, err := c.consumer.Take(ctx, limits.MaxEvents, limits.MaxBytes)
	if err != nil {
		return nil, err
	}
	t := &tx{lease: lease, events: make([]component.Event, len(lease.Records))}
	for i, record := range lease.Records {
		t.events[i] = c.consumer.Event(record, c.flumeFormat)
		if record.Key != nil {
			t.events[i].Headers = t.events[i].Headers.With("key", string(record.Key))
		}
	}
	return t, nil
}

type tx struct {
	lease  *kafkaclient.Lease
	events []component.Event
}

func (t *tx) Events() []component.Event { return t.events }

func (t *tx) Attempt() int { return t.lease.Attempt }

// ID is a hash and the offset. The producer and the time go into the hash because
// offsets start again in a topic that is made anew, and in another cluster.
func (t *tx) ID(i int) (id component.EventID) {
	r := t.lease.Records[i]
	identity := make([]byte, 0, 128)
	for _, n := range [...]int64{int64(r.Partition), r.ProducerID, r.Timestamp.UnixMilli()} {
		identity = binary.BigEndian.AppendUint64(identity, uint64(n))
	}
	sum := sha256.Sum256(append(identity, r.Topic...))
	copy(id[:16], sum[:])
	binary.BigEndian.PutUint64(id[16:], uint64(r.Offset))
	return id
}

func (t *tx) Commit() error {
	t.lease.Commit()
	return nil
}

func (t *tx) Rollback() error {
	t.lease.Rollback()
	return nil
}
