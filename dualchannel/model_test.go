package dualchannel_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillwaylog/spillway/dualchannel"
)

// model is the channel as a plain list.
type model struct {
	*fixture
	random  *rand.Rand
	next    int
	waiting []int // undelivered and not taken, in order
	open    []*dualchannel.Tx
	taken   map[int]int // times, since Open
}

func TestAgainstAPlainList(t *testing.T) {
	for seed := range uint64(80) {
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Log("seed", seed)
				}
			}()
			opts := randomScenario(seed).opts
			if opts.Durability == dualchannel.MemoryOnly {
				opts.MemoryEvents, opts.MemoryBytes = 0, 0 // Or a put would wait for this very goroutine.
			}
			m := &model{fixture: openSimulated(t, opts), random: rand.New(rand.NewPCG(seed, 4)), taken: map[int]int{}}
			for range 300 {
				m.step()
				m.compareStats()
			}
			m.restart()
			wantNumbers(t, m.drain(), m.waiting)
			if damage := m.reported(); damage != nil {
				t.Fatalf("healthy data reported as damaged: %+v", damage)
			}
		})
	}
}

func (m *model) step() {
	switch n := m.random.IntN(100); {
	case n < 35:
		size := 1 + m.random.IntN(oneOf(m.random, 3, 50))
		m.put(m.next, m.next+size, size)
		m.waiting, m.next = append(m.waiting, sequence(m.next, m.next+size)...), m.next+size
	case n < 65 && len(m.waiting) > 0:
		m.takeSome()
	case n < 93 && len(m.open) > 0:
		i := m.random.IntN(len(m.open))
		tx := m.open[i]
		m.open = slices.Delete(m.open, i, i+1)
		all := len(tx.Events())
		committed := oneOf(m.random, 0, m.random.IntN(all), all, all, all)
		must(m.t, tx.CommitFirst(committed))
		m.giveBack(tx.Events()[committed:])
	case n < 98:
		time.Sleep(oneOf(m.random, time.Millisecond, 50*time.Millisecond, 2*time.Second))
	default:
		m.restart()
	}
}

func (m *model) takeSome() {
	limit := 1 + m.random.IntN(40)
	tx := m.take(limit)
	got, attempt := numbersOf(tx.Events()), 0
	wantNumbers(m.t, got, m.waiting[:min(len(got), limit, len(m.waiting))])
	for _, n := range got {
		m.taken[n]++
		attempt = max(attempt, m.taken[n])
	}
	if tx.Attempt() != attempt {
		m.t.Fatalf("attempt %d, want %d", tx.Attempt(), attempt)
	}
	m.waiting, m.open = m.waiting[len(got):], append(m.open, tx)
}

func (m *model) giveBack(events []dualchannel.Event) {
	m.waiting = append(m.waiting, numbersOf(events)...)
	slices.Sort(m.waiting)
}

func (m *model) restart() {
	m.reopen()
	for _, tx := range m.open {
		m.giveBack(tx.Events())
	}
	m.open = nil
	clear(m.taken)
}

func (m *model) compareStats() {
	s, taken := m.Stats(), 0
	for _, tx := range m.open {
		taken += len(tx.Events())
	}
	must(m.t, checkTotals(s))
	if s.Taken != int64(taken) || s.Queued != int64(taken+len(m.waiting)) {
		m.t.Fatalf("%d queued and %d taken, want %d and %d", s.Queued, s.Taken, taken+len(m.waiting), taken)
	}
}
