package agent_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/spillwaylog/spillway/agent"
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/config"
)

// An agent started from Go, with no file. The program puts into its channel directly.
func Example() {
	dir, err := os.MkdirTemp("", "spillway")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	a, err := agent.Start(config.New("a1", map[string]string{
		"channels": "c1", "channels.c1.type": "dual",
		"sinks": "k1", "sinks.k1.type": "flumedev.Custom_Sink", "sinks.k1.channel": "c1",
	}), agent.Options{Registry: component.Registry{printSink}, DataDir: dir})
	if err != nil {
		log.Fatal(err)
	}
	err = a.Channel("c1").Put(context.Background(), component.Event{Body: []byte("hello")}, component.Event{Body: []byte{0xff}})
	if err != nil {
		log.Fatal(err)
	}

	for a.Status().Channels[0].Stats.Queued > 0 {
		time.Sleep(time.Millisecond)
	}
	if err := a.Stop(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(a.Status().DeadLetters.Causes)
	// Output:
	// > hello
	// [{k1 not text 1}]
}

// A source of each style, an interceptor, a channel and a sink, all of them custom.
func Example_components() {
	dir, err := os.MkdirTemp("", "spillway")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	messages := make(chan string)
	a, err := agent.Start(config.New("a1", map[string]string{
		"sources": "r1 r2", "channels": "c1", "sinks": "k1",

		"sources.r1.type": "count", "sources.r1.last": "2", "sources.r1.pause": "1ms", "sources.r1.channels": "c1",
		"sources.r1.interceptors": "i1", "sources.r1.interceptors.i1.type": "upper",
		"sources.r2.type": "messages", "sources.r2.channels": "c1",
		"channels.c1.type": "handover",
		"sinks.k1.type":    "flumedev.Custom_Sink", "sinks.k1.prefix": "got", "sinks.k1.channel": "c1",
	}), agent.Options{
		Registry: component.Registry{countSource, messageSource(messages), upperInterceptor, handoverChannel, printSink},
		DataDir:  dir,
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}
	messages <- "hello"

	for a.Status().Channels[0].Stats.Delivered < 3 {
		time.Sleep(time.Millisecond)
	}
	if err := a.Stop(); err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// got LINE 1
	// got LINE 2
	// got hello
}
