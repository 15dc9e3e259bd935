package dualchannel

import "slices"

// A queue is a slice that is cheap to shorten at the front and reuses its array.
type queue[T any] struct {
	array []T
	head  int
}

// items is valid until the queue changes.
func (q *queue[T]) items() []T { return q.array[q.head:] }
func (q *queue[T]) len() int   { return len(q.array) - q.head }

func (q *queue[T]) push(item T) {
	if len(q.array) == cap(q.array) && q.head > len(q.array)/2 {
		q.array, q.head = slices.Delete(q.array, 0, q.head), 0
	}
	q.array = append(q.array, item)
}

func (q *queue[T]) insert(i int, item T) {
	q.push(item)
	items := q.items()
	copy(items[i+1:], items[i:])
	items[i] = item
}

// remove takes out items[from:to], in a time that grows with to and not with the length.
func (q *queue[T]) remove(from, to int) {
	items, n := q.items(), to-from
	copy(items[n:], items[:from])
	clear(items[:n])
	if q.head += n; q.head == len(q.array) {
		q.array, q.head = q.array[:0], 0
	}
}
