package agent_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillwaylog/spillway/agent"
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/componenttest"
)

const multiplexed = forked + `
	sources.r1.selector.type = multiplexing
	sources.r1.selector.header = to
	sources.r1.selector.mapping.all = c1 c2
	sources.r1.selector.mapping.one = c1
	sources.r1.selector.mapping.two = c2`

func TestSelectors(t *testing.T) {
	for _, c := range []struct{ config, k1, k2, dead string }{
		{forked, "all one two One x.y", "all one two One x.y", ""},
		{forked + "\nsources.r1.selector.optional = c2", "all one two One x.y", "all one two One x.y", ""},
		{forked + "\nsources.r1.selector.type = load_balancing", "all two x.y", "one One", ""},
		{multiplexed, "all one", "all two", "One x.y"},
		{multiplexed + "\nsources.r1.selector.default = c2", "all one", "all two One x.y", ""},
		{multiplexed + "\nsources.r1.selector.default = c2\nsources.r1.selector.mapping.one = # c1", "all", "all one two One x.y", ""},
		{multiplexed + "\nsources.r1.selector.optional.x.y = c1", "all one x.y", "all two", "One"},
		{multiplexed + "\nsources.r1.selector.optional.One = c1 c2\nsources.r1.selector.default = c2", "all one One", "all two One x.y", ""},
	} {
		w := newWorld(t)
		a := w.start(c.config)
		w.put(tagged("all"), tagged("one"), tagged("two"), tagged("One"), tagged("x.y"))
		w.expect("k1", componenttest.Events(strings.Fields(c.k1)...)...)
		w.expect("k2", componenttest.Events(strings.Fields(c.k2)...)...)
		dead := a.Status().DeadLetters
		if want := strings.Fields(c.dead); dead.Unmatched.Queued != int64(len(want)) {
			t.Errorf("%d events are unmatched, want %v", dead.Unmatched.Queued, want)
		} else if len(want) > 0 {
			got := w.dump(dead.UnmatchedFolder)
			if !slices.Equal(componenttest.Bodies(got), want) || got[0].Headers.Get("spillway.dead.reason") != "no mapping" || got[0].Headers.Get("to") != "One" {
				t.Errorf("dead letters are %q", got)
			}
			if !slices.Equal(dead.Causes, []agent.DeadLetterCause{{From: "r1", Reason: "no mapping", Events: int64(len(want))}}) {
				t.Errorf("causes are %v", dead.Causes)
			}
		}
	}
}

func TestABatchEntersAllItsChannelsOrNone(t *testing.T) {
	w := newWorld(t)
	w.behave("k2", down)
	a := w.start(multiplexed, "channels.c2.capacity = 1", "channels.c2.keep-alive = 0")
	w.put(tagged("two"))
	batch := []component.Event{tagged("one"), tagged("all"), tagged("none")}
	for range 3 {
		if err := w.output().Offer(t.Context(), batch); !errors.Is(err, component.ErrFull) {
			t.Fatalf("got %v", err)
		}
	}
	if s := a.Status(); s.Channels[0].Stats.Accepted != 0 || s.DeadLetters.Unmatched.Accepted != 0 || s.Sources[0].Refused != 9 || s.Sources[0].FailingSince.IsZero() {
		t.Fatalf("after refused puts: %+v", s)
	}
	w.behave("k2", nil)
	w.put(batch...)
	w.expect("k1", tagged("one"), tagged("all"))
	w.expect("k2", tagged("two"), tagged("all"))
}

func TestPutPushesBackEvenWhereTheChannelRefuses(t *testing.T) {
	for _, policy := range []string{"wait", "refuse"} {
		w := newWorld(t)
		w.behave("k1", down)
		w.start(simple, "channels.c1.capacity = 1", "channels.c1.keep-alive = 0", "channels.c1.whenFull = "+policy)
		w.put(numbered(0, 1)...)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if err := w.output().Put(ctx, numbered(9, 10)); !errors.Is(err, component.ErrFull) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", policy, err)
		}
		cancel()
		time.AfterFunc(20*time.Millisecond, func() { w.behave("k1", nil) })
		w.put(numbered(1, 2)...)
		w.expect("k1", numbered(0, 2)...)
	}
}

func TestAFullOptionalChannelHoldsNothingUp(t *testing.T) {
	w := newWorld(t)
	w.behave("k2", down)
	a := w.start(forked, "sources.r1.selector.optional = c2", "channels.c2.capacity = 1", "channels.c2.keep-alive = 50ms")
	for i := range 20 {
		w.put(numbered(i, i+1)...)
	}
	w.expect("k1", numbered(0, 20)...)
	if missed := a.Status().Sources[0].OptionalMissed; missed != 19 || w.logged("optional channel is missing events") != 1 {
		t.Errorf("counted %d as missed", missed)
	}
}

// A source saves its position on the latest receipt, so that must not complete
// while an earlier put is unsafe, wherever the latest one went.
func TestAReceiptCoversEarlierPuts(t *testing.T) {
	const filtered = "\nsources.r1.interceptors = i\nsources.r1.interceptors.i.type = dropx"
	for later, lines := range map[string]string{"two": multiplexed, "x": simple + filtered, "": multiplexed + filtered} {
		w := newWorld(t)
		w.extra = component.Registry{dropX}
		w.behave("k1", down)
		w.start(lines, "channels.c1.type = memory")
		_, err := w.output().PutAsync(t.Context(), []component.Event{tagged("one")})
		w.must(err)
		var events []component.Event
		if later != "" {
			events = append(events, tagged(later))
		}
		receipt, err := w.output().PutAsync(t.Context(), events)
		w.must(err)
		w.must(receipt.Accepted(t.Context()))
		if receipt.Safe() {
			t.Errorf("%q: safe while the first put is only in memory", later)
		}
		w.behave("k1", nil)
		w.must(receipt.Wait(t.Context()))
		if len(w.got("k1")) != 1 {
			t.Errorf("%q: complete before the first put was delivered", later)
		}
	}
}

func TestSinksOnOneChannelShareItsEvents(t *testing.T) {
	w := newWorld(t)
	release := make(chan struct{})
	var first atomic.Bool
	hangOnce := func(context.Context, component.Batch) error {
		if first.CompareAndSwap(false, true) {
			<-release
		}
		return nil
	}
	w.behave("k1", hangOnce)
	w.behave("k2", hangOnce)
	w.start(forked, "sources.r1.channels = c1", "sinks.k2.channel = c1")
	w.put(numbered(0, 1000)...)
	both := func() []component.Event { return append(w.got("k1"), w.got("k2")...) }
	w.eventually("one sink has all that the other does not hold", func() bool { return len(both()) == 900 })
	close(release)
	w.eventually("all have come", func() bool { return len(both()) == 1000 })
	if got := slices.Compact(slices.Sorted(slices.Values(componenttest.Bodies(both())))); len(got) != 1000 {
		t.Errorf("%d distinct events", len(got))
	}
}

func TestFailoverKeepsOrder(t *testing.T) {
	w := newWorld(t)
	w.start(forked, "sources.r1.channels = c1", "sinks.k2.channel = c1", "sinkgroups = g", "sinkgroups.g.sinks = k1 k2",
		"sinkgroups.g.processor.type = FAILOVER", "sinkgroups.g.processor.priority.k2 = 10", "sinkgroups.g.processor.maxpenalty = 0")
	w.put(numbered(0, 5)...)
	w.expect("k2", numbered(0, 5)...)
	w.behave("k2", down)
	w.put(numbered(5, 500)...)
	w.expect("k1", numbered(5, 500)...)
	w.behave("k2", nil)
	w.put(numbered(500, 505)...)
	w.expect("k2", append(numbered(0, 5), numbered(500, 505)...)...)
}

func TestASourceThatIsHeldBackSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.behave("k1", func(context.Context, component.Batch) error {
		if w.logged("the source is held back") == 0 {
			return errors.New("down")
		}
		return nil
	})
	w.start(simple, "channels.c1.capacity = 1")
	w.put(numbered(0, 1)...)
	w.put(numbered(1, 2)...)
	if w.logged("events are accepted again") != 1 {
		t.Error("the log does not say that it ended")
	}
}

// An unreliable channel is a custom one that only takes puts.
type unreliable struct {
	failures chan func() error
	stored   atomic.Int64
}

func (u *unreliable) Backlog() int64 { return u.stored.Load() }

func (u *unreliable) Put(_ context.Context, events []component.Event) error {
	select {
	case fail := <-u.failures:
		return fail()
	default:
		u.stored.Add(int64(len(events)))
		return nil
	}
}

func (u *unreliable) Take(ctx context.Context, _ component.TakeOptions) (component.Tx, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestACustomChannelsRefusalLeavesTheOthersUntouched(t *testing.T) {
	w := newWorld(t)
	custom := &unreliable{failures: make(chan func() error, 1)}
	w.extra = component.Registry{component.ChannelType{Name: "mine", New: func(*component.Env, *component.Settings) component.Channel { return custom }}}
	a := w.start(forked, "channels.c2.type = mine", "channels.c1.capacity = 1")
	custom.failures <- func() error { panic("oops") }
	wantError(t, w.output().Put(t.Context(), numbered(8, 9)), "channel c2: panic: oops")
	custom.failures <- func() error { return component.ErrFull }
	wantError(t, w.output().Offer(t.Context(), numbered(9, 10)), "full")
	custom.failures <- func() error { return component.ErrFull }
	w.put(numbered(0, 1)...)
	w.expect("k1", numbered(0, 1)...)
	if got := a.Status().Channels[1].Stats; got.Accepted != 1 || got.Queued != 1 {
		t.Errorf("%+v", got)
	}
}
