// Package memq is a bounded first-in, first-out ring for many producers and many
// consumers.
//
// A put or take claims its place with one compare-and-swap, takes no lock and
// allocates nothing. Every operation is linearizable. A call that has to wait
// parks its goroutine, and costs nothing until it is woken.
package memq

import (
	"errors"
	"runtime"
	"sync/atomic"
)

var (
	// ErrFull is what TryPut returns when every slot is in use.
	ErrFull = errors.New("memq: ring is full")
	// ErrEmpty is what TryTake returns when an open ring holds nothing.
	ErrEmpty = errors.New("memq: ring is empty")
	// ErrClosed is returned by puts after Close, and by takes once a closed ring is drained.
	ErrClosed = errors.New("memq: ring is closed")
)

// closedBit lives in the tail so that a put and Close race on a single word.
const closedBit = 1 << 63

// linePad keeps hot words two cache lines apart, since processors fetch lines in pairs.
type linePad [128]byte

// A Ring holds up to a fixed number of values. Its methods may be called from any goroutine.
type Ring[T any] struct {
	slots  []slot[T]
	closed chan struct{}
	values parking // takers waiting for a value
	room   parking // putters waiting for a slot
	_      linePad
	tail   atomic.Uint64 // position of the next put
	_      linePad
	head   atomic.Uint64 // position of the next take
	_      linePad
}

// A slot's turn says who may touch its value: the put of position p when the turn
// is 2p, and the take of position p when it is 2p+1.
type slot[T any] struct {
	turn  atomic.Uint64
	value T
}

// New returns an empty ring. It panics unless capacity is at least 1.
func New[T any](capacity int) *Ring[T] {
	if capacity < 1 {
		panic("memq: capacity must be at least 1")
	}
	r := &Ring[T]{slots: make([]slot[T], capacity), closed: make(chan struct{})}
	r.values.wake = make(chan struct{}, 1)
	r.room.wake = make(chan struct{}, 1)
	for i := range r.slots {
		r.slots[i].turn.Store(2 * uint64(i))
	}
	return r
}

// TryPut adds a value without waiting. It returns the value's position: the number
// of values that were put before it.
func (r *Ring[T]) TryPut(value T) (position uint64, err error) {
	capacity := uint64(len(r.slots))
	for tries := 0; ; tries++ {
		position = r.tail.Load()
		if position&closedBit != 0 {
			return 0, ErrClosed
		}
		s := &r.slots[position%capacity]
		switch turn := s.turn.Load(); {
		case turn == 2*position && r.tail.CompareAndSwap(position, position+1):
			s.value = value
			s.turn.Store(2*position + 1) // Last write: a taker may read the slot from here on.
			r.values.wakeOne()
			return position, nil
		case turn < 2*position && r.head.Load()+capacity == position:
			return 0, ErrFull
		}
		giveWay(tries)
	}
}

// TryTake removes the oldest value without waiting.
func (r *Ring[T]) TryTake() (T, error) {
	var none T
	capacity := uint64(len(r.slots))
	for tries := 0; ; tries++ {
		position := r.head.Load()
		s := &r.slots[position%capacity]
		switch turn := s.turn.Load(); {
		case turn == 2*position+1 && r.head.CompareAndSwap(position, position+1):
			value := s.value
			s.value = none
			s.turn.Store(2 * (position + capacity)) // Last write: the next lap may fill the slot.
			r.room.wakeOne()
			return value, nil
		case turn <= 2*position:
			switch r.tail.Load() {
			case position:
				return none, ErrEmpty
			case position | closedBit:
				return none, ErrClosed
			}
		}
		giveWay(tries)
	}
}

// giveWay runs after a lost race, or while another goroutine is between claiming a
// slot and passing on its turn. Answering "empty" or "full" there would contradict
// calls that have already returned. The window is two stores wide, so repeated
// failure means contention or a preempted owner, and yielding helps with both.
func giveWay(tries int) {
	if tries > 3 {
		runtime.Gosched()
	}
}

// Len returns the number of values in the ring at about this moment.
func (r *Ring[T]) Len() int {
	head := r.head.Load() // Before the tail, so that the difference is never negative.
	return int(min(r.Puts()-head, uint64(len(r.slots))))
}

// Puts returns how many values have ever been put, which is the position of the next.
func (r *Ring[T]) Puts() uint64 { return r.tail.Load() &^ closedBit }

// Cap returns the number of values the ring can hold.
func (r *Ring[T]) Cap() int { return len(r.slots) }

// Close refuses further puts and wakes every waiting call. Values already in the
// ring can still be taken. Closing twice is harmless.
func (r *Ring[T]) Close() {
	if r.tail.Or(closedBit)&closedBit == 0 {
		close(r.closed)
	}
}
