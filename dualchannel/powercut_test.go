package dualchannel_test

import (
	"flag"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spillwaylog/spillway/dualchannel"
	"github.com/spillwaylog/spillway/wal/waltest"
)

var (
	wantedCuts = flag.Int("cuts", 2000, "how many power cuts TestRandomPowerCuts makes")
	firstSeed  = flag.Uint64("seed", 1, "the first seed of TestRandomPowerCuts")
)

var durabilities = []dualchannel.Durability{dualchannel.Safe, dualchannel.DiskOnly, dualchannel.Relaxed, dualchannel.MemoryOnly}

// smallScenario puts and takes about 200 events, over 4 KiB segments and a reopen.
func smallScenario(durability dualchannel.Durability) scenario {
	return scenario{
		seed: 7, lives: 2, producers: 1, takers: 2, puts: 16, maxBatch: 12,
		opts: dualchannel.Options{Durability: durability, MemoryEvents: 24, SegmentBytes: 4 << 10},
	}
}

func TestPowerCutAtEveryCall(t *testing.T) {
	for _, durability := range durabilities {
		sc := smallScenario(durability)
		sc.cutPercent = 100
		result := sc.run(t)
		must(t, result.err)
		t.Logf("%v: %d calls, %d power cuts", durability, result.calls, result.cuts)
	}
}

func TestRandomPowerCuts(t *testing.T) {
	cuts, kills, seed := 0, 0, *firstSeed
	for ; cuts < *wantedCuts; seed++ {
		result := randomScenario(seed).run(t)
		must(t, result.err)
		cuts, kills = cuts+result.cuts, kills+result.kills
	}
	t.Logf("%d power cuts and %d kills over seeds %d to %d", cuts, kills, *firstSeed, seed-1)
}

// With no crash, every event comes exactly once, whatever the producers and takers do.
func TestConcurrentUseAcrossReopens(t *testing.T) {
	for seed := range uint64(60) {
		sc := randomScenario(seed)
		sc.crashes, sc.crashLoop, sc.cutPercent, sc.producers, sc.lives = false, false, 0, 4, 4
		must(t, sc.run(t).err)
	}
}

// syncSite names the function of package wal that is asking for a sync.
func syncSite(op waltest.Op) string {
	var pcs [24]uintptr
	for frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs[:])]); ; {
		frame, more := frames.Next()
		_, name, ok := strings.Cut(frame.Function, "/spillway/wal.")
		if ok && name != "(*Log).sync" && name != "writeFile" || !more {
			return string(op) + " in " + strings.Split(name, ".")[1]
		}
	}
}

// Each sync is made to do nothing in turn, and the simulation must notice.
func TestEverySyncIsNeeded(t *testing.T) {
	needed := []string{
		"sync in writeGroup", "syncdir in findPlace", "sync in SyncCheckpoint", "sync in trim",
		"sync in createCheckpoint", "sync in prepareToWrite", "syncdir in prepareToWrite", "syncdir in syncAncestors",
	}
	// Zeros written ahead are only for speed, and package wal tests the keeping of damaged bytes.
	others := []string{"sync in prepare", "sync in keepAside", "syncdir in keepAside"}

	var mu sync.Mutex
	seen := map[string]bool{}
	for _, site := range needed {
		caught := false
		for seed := uint64(0); !caught && seed < 5000; seed++ {
			sc := randomScenario(seed)
			sc.lives, sc.puts, sc.cutPercent = max(sc.lives, 5), min(sc.puts, 10), 0
			sc.cutsAfterOpen = true
			sc.skip = func(op waltest.Op) bool {
				mu.Lock()
				defer mu.Unlock()
				asking := syncSite(op)
				seen[asking] = true
				return asking == site
			}
			if err := sc.run(t).err; err != nil {
				caught = true
				t.Logf("without the %s: %.160v", site, err)
			}
		}
		if !caught {
			t.Errorf("nothing broke without the %s", site)
		}
	}
	for _, site := range slices.Sorted(maps.Keys(seen)) {
		if !slices.Contains(needed, site) && !slices.Contains(others, site) {
			t.Errorf("the %s is not in this test's list", site)
		}
	}
}
