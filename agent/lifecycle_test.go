package agent_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillwaylog/spillway/agent"
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/config"
)

func TestAFailedStartLeavesNothingRunning(t *testing.T) {
	for _, broken := range []string{"sources.r1", "sinks.k2"} {
		w := newWorld(t)
		_, err := agent.Start(w.config(forked, broken+".failStart = true"), w.options())
		wantError(t, err, broken[len(broken)-2:]+": address already in use")
		if len(w.running) > 0 {
			t.Errorf("still running: %v", w.running)
		}
		w.start(forked) // so the folders were unlocked
	}
}

func TestAMemoryChannelDeliversOrSavesAtStop(t *testing.T) {
	t.Parallel()
	stuck := make(chan struct{})
	defer close(stuck)
	for name, behave := range map[string]func(context.Context, component.Batch) error{
		"slow":  func(context.Context, component.Batch) error { time.Sleep(10 * time.Millisecond); return nil },
		"down":  down,
		"hung":  func(ctx context.Context, _ component.Batch) error { <-ctx.Done(); return ctx.Err() },
		"stuck": func(context.Context, component.Batch) error { <-stuck; return errors.New("too late") },
	} {
		var cases sync.WaitGroup
		defer cases.Wait()
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t)
				w.behave("k1", behave)
				a := w.start(simple, "channels.c1.type = memory")
				w.put(numbered(0, 200)...)
				w.eventually("the sink has a batch", func() bool { return a.Status().Sinks[0].Attempted > 0 })
				w.must(a.Stop())
				if err := w.output().Put(t.Context(), numbered(0, 1)); !errors.Is(err, component.ErrClosed) {
					t.Errorf("a put after the stop: %v", err)
				}
				if name == "slow" {
					w.expect("k1", numbered(0, 200)...)
					return
				}
				w.start(simple, "sinks = k2", "sinks.k2.type = test", "sinks.k2.channel = c1", "channels.c1.type = memory")
				w.expect("k2", numbered(0, 200)...)
			})
		})
	}
}

// A positioned source saves its position in Stop, if its last put is safe by then.
type positioned struct {
	receipt component.Receipt
	saved   bool
}

func (p *positioned) Start(ctx context.Context, out component.Output) (err error) {
	p.receipt, err = out.PutAsync(ctx, numbered(0, 3))
	return err
}

func (p *positioned) Stop(ctx context.Context) error {
	err := p.receipt.Wait(ctx)
	p.saved = err == nil
	return err
}

func sourceType(source component.Source) component.Registry {
	return component.Registry{component.SourceType{Name: "test", New: func(*component.Env, *component.Settings) component.Source { return source }}}
}

func TestASourceLearnsThatAMemoryChannelSavedItsEvents(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var source positioned
	w.extra = sourceType(&source)
	w.behave("k1", down)
	w.must(w.start(simple, "channels.c1.type = memory").Stop())
	if !source.saved {
		t.Error("the source could not save its position, and would repeat its events")
	}
}

func TestASourceThatIsReloadedCanSaveItsPositionOverAMemoryChannel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var source positioned
	w.extra = sourceType(&source)
	w.behave("k1", down)
	a := w.start(simple, "channels.c1.type = memory")
	w.eventually("the sink is down", func() bool { return !a.Status().Sinks[0].FailingSince.IsZero() })
	w.must(a.Reload(w.config(simple, "channels.c1.type = memory", "sources.r1.address = other")))
	if !source.saved {
		t.Error("the source could not save its position, and would repeat its events")
	}
	w.behave("k1", nil)
	w.expect("k1", append(numbered(0, 3), numbered(0, 3)...)...) // three from each start
}

type flakyPoller struct {
	out   component.Output
	polls atomic.Int64
}

func (p *flakyPoller) Start(_ context.Context, out component.Output) error { p.out = out; return nil }
func (p *flakyPoller) Stop(context.Context) error                          { panic("in Stop") }

func (p *flakyPoller) Poll(ctx context.Context) (time.Duration, error) {
	switch p.polls.Add(1) {
	case 1:
		panic("oops")
	case 2:
		return 0, errors.New("not yet")
	case 3:
		return time.Millisecond, p.out.Put(ctx, numbered(0, 1))
	}
	return 0, io.EOF
}

func TestAPollerOutlivesItsPanics(t *testing.T) {
	w := newWorld(t)
	var source flakyPoller
	w.extra = sourceType(&source)
	a := w.start(simple)
	w.expect("k1", numbered(0, 1)...)
	w.eventually("it is done", func() bool { return source.polls.Load() >= 4 })
	w.must(a.Stop())
	if source.polls.Load() != 4 || w.logged("polling failed") != 1 || w.logged("panic: in Stop") != 1 || a.Status().Sources[0].LastError != "not yet" {
		t.Errorf("%d polls; %+v", source.polls.Load(), a.Status().Sources[0])
	}
}

func TestReloadRestartsOnlyWhatChanged(t *testing.T) {
	w := newWorld(t)
	w.behave("k1", down)
	lines := []string{forked, "channels.c1.type = memory"}
	a := w.start(lines...)
	w.put(numbered(0, 10)...)
	c1 := a.Channel("c1")
	for _, step := range []struct {
		change     string
		r1, k1, k2 int
		sameC1     bool
	}{
		{"sources = r1", 1, 1, 1, true},
		{"sinks.k1.address = mended", 1, 2, 1, true},
		{"sources.r1.address = other", 2, 2, 1, true},
		{"sinkgroups = g\nsinkgroups.g.sinks = k1", 2, 2, 1, true},
		{"channels.c1.capacity = 5", 3, 2, 1, false},
	} {
		lines = append(lines, step.change)
		w.must(a.Reload(w.config(lines...)))
		if want := map[string]int{"r1": step.r1, "k1": step.k1, "k2": step.k2}; !maps.Equal(w.starts, want) || (a.Channel("c1") == c1) != step.sameC1 {
			t.Errorf("%s: starts are %v, want %v", step.change, w.starts, want)
		}
	}
	w.behave("k1", nil)
	w.put(numbered(10, 11)...)
	w.expect("k1", numbered(0, 11)...)
	w.expect("k2", numbered(0, 11)...)

	w.must(a.Reload(w.config(simple)))
	if s := a.Status(); len(s.Sinks) != 1 || len(s.Channels) != 1 || w.running["k2"] || s.Reloads.Succeeded != 6 {
		t.Errorf("after removing a branch: %+v", s)
	}
}

func TestABadReloadChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.behave("k1", down)
	a := w.start(simple)
	w.put(numbered(0, 10)...)

	wantError(t, a.Reload(w.config(simple, "sinks.k1.type = nope")), "no sink type")
	wantError(t, a.ReloadFrom(func() (*config.Agent, error) { return nil, errors.New("no such file") }), "no such file")
	if !maps.Equal(w.starts, map[string]int{"r1": 1, "k1": 1}) {
		t.Errorf("starts are %v", w.starts)
	}
	wantError(t, a.Reload(w.config(simple, "sinks = k2", "sinks.k2.type = test", "sinks.k2.channel = c1", "sources.r1.failStart = true")), "in use")
	if s := a.Status(); !s.Ready || s.Reloads.Failed != 3 || s.Sinks[0].Name != "k1" || len(w.got("k2")) > 0 || w.running["k2"] {
		t.Errorf("after a failed start: %+v", s)
	}
	w.behave("k1", nil)
	w.put(numbered(10, 11)...)
	w.expect("k1", numbered(0, 11)...)
}

func TestReloadsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	a := w.start(forked)
	ctx, cancel := context.WithCancel(t.Context())
	var sender sync.WaitGroup
	var sent atomic.Int64
	sender.Go(func() {
		for n := 0; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if err := w.output().Put(ctx, numbered(n, n+10)); err == nil {
				n += 10
				sent.Store(int64(n))
			} else if errors.Is(err, component.ErrInDoubt) {
				n += 10 // here that means published, with the wait cut short
				sent.Store(int64(n))
			}
			a.Status()
		}
	})
	for range 4 {
		for _, change := range []string{"sinks.k1.address = x", "channels.c2.type = memory", "sources.r1.address = y"} {
			before := sent.Load()
			w.eventually("more is sent", func() bool { return sent.Load() > before })
			w.must(a.Reload(w.config(forked, change)))
		}
	}
	cancel()
	sender.Wait()
	w.expect("k1", numbered(0, int(sent.Load()))...)
	w.expect("k2", numbered(0, int(sent.Load()))...)
}
