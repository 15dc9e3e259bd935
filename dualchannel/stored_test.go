package dualchannel_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spillwaylog/spillway/dualchannel"
)

// storedEvent is event n of the channels under testdata. It must never change.
func storedEvent(n int) dualchannel.Event {
	e := dualchannel.Event{Body: fmt.Appendf(nil, "event %d served request %d", n, n*n*n*7919)}
	if n%10 < 3 {
		e.Headers = dualchannel.Headers{{Key: "host", Value: "web-1"}, {Key: "bytes", Value: "\x00\xff"}}
	}
	return e
}

// testdata/v1 was left by kill -9. It has segments from two Opens; plain, compressed and
// Huffman-coded blocks; joined puts; a skipped put; and holes in its checkpoint.
func TestOpensFormatVersion1(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	wantIDs, err := os.ReadFile("testdata/v1.ids")
	must(t, err)

	f := openAt(t, dir, dualchannel.Options{})
	var ids []string
	for _, n := range slices.Concat(sequence(5, 10), sequence(20, 301), sequence(311, 350)) {
		tx := f.take(1)
		if got := tx.Events()[0]; !sameEvent(got, storedEvent(n)) {
			t.Fatalf("got %q, want event %d", got, n)
		}
		if n%100 == 49 {
			ids = append(ids, tx.ID(0).String())
		}
		must(t, tx.Commit())
	}
	if s := f.Stats(); s.Queued != 0 || s.DamagedRanges != 0 || !slices.Equal(ids, strings.Fields(string(wantIDs))) {
		t.Fatalf("IDs %v, stats %+v", ids, s)
	}
}
