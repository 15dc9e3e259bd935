package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/spillwaylog/spillway/agent"
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/componenttest"
	"github.com/spillwaylog/spillway/agent/config"
	"github.com/spillwaylog/spillway/dualchannel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is what surrounds an agent and outlasts its restarts: a data folder, a
// log, senders and destinations. Its source and sink are both of type "test".
type world struct {
	t       testing.TB
	dataDir string
	extra   component.Registry
	file    string // the path that configurations claim to come from

	mu        sync.Mutex
	log       strings.Builder
	outputs   map[string]component.Output
	received  map[string][]component.Event
	behaviour map[string]func(context.Context, component.Batch) error
	starts    map[string]int
	running   map[string]bool
}

func newWorld(t testing.TB) *world {
	return &world{
		t: t, dataDir: t.TempDir(), outputs: map[string]component.Output{}, received: map[string][]component.Event{},
		behaviour: map[string]func(context.Context, component.Batch) error{}, starts: map[string]int{}, running: map[string]bool{},
	}
}

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *world) logged(text string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Count(w.log.String(), text)
}

// testPart is the life cycle that the test source and sink share.
type testPart struct {
	*world
	name      string
	failStart bool
}

func (w *world) newPart(env *component.Env, s *component.Settings) testPart {
	s.String("address", "")
	s.Secret("password")
	return testPart{w, env.Name, s.Bool("failStart", false)}
}

func (p testPart) begin() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failStart || p.running[p.name] {
		return errors.New("address already in use")
	}
	p.starts[p.name]++
	p.running[p.name] = true
	return nil
}

func (p testPart) Stop(context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, p.name)
	return nil
}

type testSource struct{ testPart }

func (s testSource) Start(_ context.Context, out component.Output) error {
	err := s.begin()
	if err == nil {
		s.mu.Lock()
		s.outputs[s.name] = out
		s.mu.Unlock()
	}
	return err
}

type testSink struct{ testPart }

func (s testSink) Start(context.Context) error { return s.begin() }

func (s testSink) Deliver(ctx context.Context, batch component.Batch) (err error) {
	s.mu.Lock()
	behave := s.behaviour[s.name]
	s.mu.Unlock()
	if behave != nil {
		err = behave(ctx, batch)
	}
	refusals, refused := errors.AsType[component.Refusals](err)
	if err != nil && !refused {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, event := range batch.Events {
		if !slices.ContainsFunc(refusals, func(r component.Refusal) bool { return r.Index == i }) {
			s.received[s.name] = append(s.received[s.name], event)
		}
	}
	return err
}

func (w *world) options() agent.Options {
	registry := component.Registry{
		component.SourceType{Name: "test", New: func(env *component.Env, s *component.Settings) component.Source { return testSource{w.newPart(env, s)} }},
		component.SinkType{Name: "test", New: func(env *component.Env, s *component.Settings) component.Sink { return testSink{w.newPart(env, s)} }},
	}
	log := slog.New(slog.NewTextHandler(io.MultiWriter(w, w.t.Output()), nil))
	return agent.Options{Registry: append(registry, w.extra...), DataDir: w.dataDir, Logger: log}
}

// simple is r1 → c1 → k1, and forked adds c2 → k2.
const (
	simple = `sources = r1
		channels = c1
		sinks = k1
		sources.r1.type = test
		sources.r1.channels = c1
		channels.c1.type = dual
		sinks.k1.type = test
		sinks.k1.channel = c1`
	forked = simple + `
		channels = c1 c2
		sinks = k1 k2
		sources.r1.channels = c1 c2
		channels.c2.type = dual
		sinks.k2.type = test
		sinks.k2.channel = c2`
)

// config reads "key = value" lines, of which a later overrides an earlier.
func (w *world) config(lines ...string) *config.Agent {
	values := map[string]string{}
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		key, value, _ := strings.Cut(line, "=")
		values[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	cfg := config.New("a1", values)
	if w.file != "" {
		cfg.Files = []string{w.file}
	}
	return cfg
}

func (w *world) start(lines ...string) *agent.Agent {
	w.t.Helper()
	a, err := agent.Start(w.config(lines...), w.options())
	w.must(err)
	w.t.Cleanup(func() { w.must(a.Stop()) })
	return a
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) output() component.Output {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.outputs["r1"]
}

func (w *world) put(events ...component.Event) {
	w.t.Helper()
	w.must(w.output().Put(w.t.Context(), events))
}

// behave sets what a sink does before it keeps a batch; nil is nothing.
func (w *world) behave(sink string, behave func(context.Context, component.Batch) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.behaviour[sink] = behave
}

func down(context.Context, component.Batch) error { return errors.New("connection refused") }

func (w *world) got(sink string) []component.Event {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.received[sink])
}

// expect waits for a sink to have as many events as want, and then compares their bodies.
func (w *world) expect(sink string, want ...component.Event) {
	w.t.Helper()
	w.eventually(fmt.Sprint(sink, " has ", len(want), " events"), func() bool { return len(w.got(sink)) >= len(want) })
	if got, want := componenttest.Bodies(w.got(sink)), componenttest.Bodies(want); !slices.Equal(got, want) {
		w.t.Fatalf("%s got %d events: %.300s\nwant %d: %.300s", sink, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	componenttest.Eventually(w.t, what, holds)
}

func (w *world) dump(folder string) (events []component.Event) {
	w.t.Helper()
	w.must(dualchannel.Dump(w.t.Context(), folder, dualchannel.ScanOptions{}, func(_ component.EventID, e component.Event) error {
		events = append(events, e)
		return nil
	}))
	return events
}

// numbered returns events with the bodies from, from+1, ... to-1.
func numbered(from, to int) (events []component.Event) {
	for i := from; i < to; i++ {
		events = append(events, component.Event{Body: fmt.Append(nil, i)})
	}
	return events
}

// tagged returns an event whose body is its header "to".
func tagged(to string) component.Event {
	return component.Event{Headers: component.Headers{{Key: "to", Value: to}}, Body: []byte(to)}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}
