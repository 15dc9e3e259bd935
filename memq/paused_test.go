package memq

import (
	"runtime"
	"testing"
)

func TestProducerPausedBetweenClaimingAndFilling(t *testing.T) {
	r := New[string](4)
	r.tail.Add(1) // The claim of position 0, and no more.
	if position, err := r.TryPut("second"); position != 1 || err != nil {
		t.Fatalf("a later put got %d, %v", position, err)
	}
	taken := make(chan string)
	go func() {
		for range 2 {
			value, _ := r.Take(t.Context())
			taken <- value
		}
	}()
	for range 100 {
		runtime.Gosched()
	}
	r.slots[0].value = "first"
	r.slots[0].turn.Store(1)
	r.values.wakeOne()
	if a, b := <-taken, <-taken; a != "first" || b != "second" {
		t.Fatalf("took %q, then %q", a, b)
	}
}
