package memq_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anishathalye/porcupine"
	"go.uber.org/goleak"

	"github.com/spillwaylog/spillway/memq"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type kind int

const (
	put kind = iota
	take
	closeRing
)

type call struct {
	kind  kind
	value int
}

type result struct {
	value int // taken, or the position of a put
	err   error
}

// list is the ring as one thread would see it.
type list struct {
	values []int
	puts   int
	closed bool
}

func (l list) apply(c call, capacity int) (list, result) {
	switch {
	case c.kind == closeRing:
		return list{l.values, l.puts, true}, result{}
	case c.kind == take && len(l.values) > 0:
		return list{l.values[1:], l.puts, l.closed}, result{value: l.values[0]}
	case l.closed:
		return l, result{err: memq.ErrClosed}
	case c.kind == take:
		return l, result{err: memq.ErrEmpty}
	case len(l.values) == capacity:
		return l, result{err: memq.ErrFull}
	}
	return list{append(slices.Clone(l.values), c.value), l.puts + 1, false}, result{value: l.puts}
}

func TestLinearizable(t *testing.T) {
	for seed := range uint64(300) {
		capacity := 1 + int(seed%4)
		model := porcupine.Model{
			Init: func() any { return list{} },
			Step: func(state, input, output any) (bool, any) {
				next, want := state.(list).apply(input.(call), capacity)
				return want == output.(result), next
			},
			Equal: func(a, b any) bool {
				x, y := a.(list), b.(list)
				return x.closed == y.closed && x.puts == y.puts && slices.Equal(x.values, y.values)
			},
		}
		if !porcupine.CheckOperations(model, history(seed, memq.New[int](capacity))) {
			t.Fatalf("seed %d: the history is not linearizable", seed)
		}
	}
}

func history(seed uint64, ring *memq.Ring[int]) []porcupine.Operation {
	const clients, calls = 4, 150
	var clock, started atomic.Int64
	var wg sync.WaitGroup
	operations := make([]porcupine.Operation, clients*calls)
	for client := range clients {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(seed, uint64(client)))
			for started.Add(1); started.Load() < clients; {
				runtime.Gosched()
			}
			for i := client * calls; i < (client+1)*calls; i++ {
				c, out := call{kind(r.IntN(2)), i}, result{}
				begin := clock.Add(1)
				switch {
				case i == calls-10:
					c.kind = closeRing
					ring.Close()
				case c.kind == put:
					position, err := ring.TryPut(i)
					out = result{int(position), err}
				default:
					out.value, out.err = ring.TryTake()
				}
				operations[i] = porcupine.Operation{ClientId: client, Input: c, Call: begin, Output: out, Return: clock.Add(1)}
			}
		})
	}
	wg.Wait()
	return operations
}

// Under synctest a lost wake-up is a deadlock, and fails the test.
func TestWaitingCallsPassEveryValueOnceInOrder(t *testing.T) {
	const producers, consumers, each = 5, 4, 3000
	for _, capacity := range []int{1, 3, 64} {
		synctest.Test(t, func(t *testing.T) {
			ring := memq.New[int](capacity)
			var putting, taking sync.WaitGroup
			seen := make([]atomic.Int32, producers*each)
			for p := range producers {
				putting.Go(func() {
					for i := range each {
						if _, err := ring.Put(t.Context(), p*each+i); err != nil {
							t.Error(err)
						}
					}
				})
			}
			for range consumers {
				taking.Go(func() {
					var next [producers]int
					for value, err := ring.Take(t.Context()); err == nil; value, err = ring.Take(t.Context()) {
						if seen[value].Add(1); value < next[value/each] {
							t.Errorf("%d came out of order", value)
						}
						next[value/each] = value + 1
					}
				})
			}
			putting.Wait()
			ring.Close()
			taking.Wait()
			for value := range seen {
				if n := seen[value].Load(); n != 1 {
					t.Fatalf("%d came %d times", value, n)
				}
			}
		})
	}
}

// The simulated clock moves only while every goroutine is parked, so these would hang if waiting spun.
func TestWaitingParksUntilCancelledOrClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ring := memq.New[int](1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := ring.Take(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		if _, err := ring.Put(ctx, 7); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(time.Hour, ring.Close)
		if _, err := ring.Put(t.Context(), 8); !errors.Is(err, memq.ErrClosed) {
			t.Fatal(err)
		}
		if value, err := ring.Take(t.Context()); value != 7 || err != nil {
			t.Fatalf("got %d, %v; want what was put before Close", value, err)
		}
	})
}

func Example() {
	ctx := context.Background()
	ring := memq.New[string](2)
	go func() {
		defer ring.Close()
		for _, word := range []string{"one", "two", "three"} {
			if _, err := ring.Put(ctx, word); err != nil {
				return
			}
		}
	}()
	for word, err := ring.Take(ctx); err == nil; word, err = ring.Take(ctx) {
		fmt.Println(word)
	}
	// Output:
	// one
	// two
	// three
}

func BenchmarkAgainstAGoChannel(b *testing.B) {
	for _, pairs := range []int{1, 8} {
		run := func(name string, put, take func()) {
			b.Run(fmt.Sprintf("%s/pairs=%d", name, pairs), func(b *testing.B) {
				var wg sync.WaitGroup
				for _, side := range slices.Repeat([]func(){put, take}, pairs) {
					wg.Go(func() {
						for range b.N / pairs {
							side()
						}
					})
				}
				wg.Wait()
			})
		}
		ring, channel := memq.New[int](1024), make(chan int, 1024)
		run("memq", func() { _, _ = ring.Put(context.Background(), 1) }, func() { _, _ = ring.Take(context.Background()) })
		run("chan", func() { channel <- 1 }, func() { <-channel })
	}
}
