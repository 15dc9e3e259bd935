package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	heapHeadroomBytes = 24 << 20
	// Go scales its least heap of 4 MiB by the percentage too, so this gives the same headroom.
	maxGCPercent = 600

	quietPeriod = 10 * time.Second
	quietBytes  = 2 << 20 // allocated in one period
)

// tuneGC runs until ctx ends. An agent whose sinks keep up holds almost nothing and
// allocates for every event, so by default Go would collect a hundred times a second.
// This gives a small heap a fixed headroom, leaves a large one at Go's default, and hands
// the headroom back to the system when traffic stops.
func tuneGC(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	percent := 100
	defer debug.SetGCPercent(percent)
	collected, ticks := afterNextGC(), time.Tick(quietPeriod)
	var atLastTick, atLastRelease uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			collected = afterNextGC()
			// In whole hundreds, because each change stops the world.
			if want := min(max(100, 100*int(heapHeadroomBytes/readMetric("/gc/heap/live:bytes"))), maxGCPercent); want != percent {
				percent = want
				debug.SetGCPercent(percent)
			}
		case <-ticks:
			allocated := readMetric("/gc/heap/allocs:bytes")
			if allocated-atLastTick < quietBytes && allocated-atLastRelease > heapHeadroomBytes/2 {
				debug.FreeOSMemory()
				atLastRelease = allocated
			}
			atLastTick = allocated
		}
	}
}

func afterNextGC() <-chan struct{} {
	done := make(chan struct{})
	runtime.AddCleanup(new([32]byte), func(done chan struct{}) { close(done) }, done)
	return done
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return max(1, sample[0].Value.Uint64())
}
