package taildir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spillwaylog/spillway/agent/internal/logfile"
)

// Rotation by copy-and-truncate puts a file's content into a new file. The copy
// inherits the position: it repeats nothing, and gives the lines not yet read.

const (
	// A copy waits for its original's truncation until it has been still for
	// copyQuiet, but never longer than copyPatience.
	copyQuiet    = 5 * time.Second
	copyPatience = time.Minute

	maxEarlierMarks = 64
)

// remember keeps the mark, for a copy that was made before the last lines were written.
func (f *file) remember() {
	if len(f.earlier) == maxEarlierMarks {
		f.earlier = slices.Delete(f.earlier, 0, 1)
	}
	f.earlier = append(f.earlier, f.Mark)
}

func (t *source) restartIfTruncated(f *file) bool {
	truncated := t.open(f) == nil && errors.Is(f.Check(f.handle), logfile.ErrReplaced)
	if truncated {
		t.restart(f)
	}
	return truncated
}

// restart reads a truncated or replaced file from its start, after what is left in its copy.
func (t *source) restart(old *file) {
	location, id := old.location, old.id
	info, err := old.handle.Stat()
	t.forget(old)
	heir := t.bequeath(old)
	if err != nil || !old.leftAt.IsZero() {
		return
	}
	t.env.Logger.Info("a file was truncated or replaced; reading it from its start", "path", location)
	f := t.track(old.group, old.Path, id)
	f.observe(location, info)
	f.predecessor, t.byPath = heir, nil
}

// bequeath gives old's position to an unread copy of it, if there is one.
func (t *source) bequeath(old *file) *file {
	marks := append(old.earlier, old.Mark)
	for _, other := range t.list(old.group.dir, func(path string, _ *group) bool { return strings.HasPrefix(path, old.stem()) }) {
		id := identify(other.info)
		heir := t.files[id]
		if id == old.id || heir != nil && heir.Offset > 0 {
			continue
		}
		mark, ok := latestHeld(other, marks)
		if !ok {
			continue
		}
		if heir == nil {
			heir = t.track(old.group, old.Path, id)
		}
		heir.Mark = mark
		heir.observe(other.path, other.info)
		t.save(heir, nil)
		return heir
	}
	return nil
}

func latestHeld(file sighting, marks []logfile.Mark) (logfile.Mark, bool) {
	handle, err := openAs(file.path, identify(file.info))
	if err != nil {
		return logfile.Mark{}, false
	}
	defer handle.Close()
	for _, mark := range slices.Backward(marks) {
		if mark.Offset > 0 && mark.Check(handle) == nil {
			return mark, true
		}
	}
	return logfile.Mark{}, false
}

// mayBeCopy reports whether f, which is open and unread, should wait because it
// looks like the first half of a copy-and-truncate.
func (t *source) mayBeCopy(f *file) bool {
	fresh := time.Since(f.quietSince) < copyQuiet && time.Since(f.found) < copyPatience
	for _, original := range t.namesakes(f) {
		if t.files[original.id] != original {
			continue
		}
		// In this order, a truncation between the two checks is still seen.
		copying := fresh && t.open(original) == nil && startsWith(original.handle, f)
		truncated := t.restartIfTruncated(original)
		t.rest(original)
		if copying && !truncated || f.Offset > 0 {
			return f.Offset == 0
		}
	}
	return false
}

func startsWith(original *os.File, f *file) bool {
	end, err := logfile.MarkAt(f.handle, f.size)
	return err == nil && end.Check(original) == nil
}

// namesakes returns the files that f could be a rotated copy of, by its name:
// app.log for app.log.1 and for app-20260101.log.
func (t *source) namesakes(f *file) (found []*file) {
	if t.byPath == nil {
		t.byPath = map[string]*file{}
		for _, other := range t.files {
			if other.leftAt.IsZero() {
				t.byPath[other.Path] = other
			}
		}
	}
	for n := len(filepath.Dir(f.Path)) + 1; n < len(f.Path); n++ {
		for _, path := range []string{f.Path[:n], f.Path[:n] + filepath.Ext(f.Path)} {
			if other := t.byPath[path]; other != nil && other != f && !slices.Contains(found, other) {
				found = append(found, other)
			}
		}
	}
	return found
}
