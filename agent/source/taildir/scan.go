package taildir

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// deletedLinger is how long a deleted file stays open for its writer's last lines.
const deletedLinger = 2 * time.Second

// A sighting is a regular file in a watched folder.
type sighting struct {
	path  string
	info  fs.FileInfo
	group *group // nil if its name matches none
}

// paths returns what dir holds, sorted.
func (t *source) paths(dir string) []string {
	entries, err := os.ReadDir(dir)
	if t.unlisted[dir] = err != nil; err != nil {
		t.complain(dir, err)
	}
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(dir, entry.Name())
	}
	return paths
}

// list returns the regular files of dir whose names match a group, or else the others.
func (t *source) list(dir string, matching bool) (found []sighting) {
	for _, path := range t.paths(dir) {
		g := t.groupOf(dir, filepath.Base(path))
		if (g != nil) != matching {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			found = append(found, sighting{path, info, g})
		}
	}
	return found
}

func (t *source) matchingFiles() (found []sighting) {
	listed := map[string]bool{}
	for _, g := range t.groups {
		if !listed[g.dir] {
			listed[g.dir] = true
			found = append(found, t.list(g.dir, true)...)
		}
	}
	return found
}

// scan finds the files that are new, changed, renamed or gone.
func (t *source) scan() {
	t.byPath, t.unplaced = nil, slices.DeleteFunc(t.unplaced, t.place)
	seen := make(map[*file]bool, len(t.files))
	vacated := map[string]*file{}
	var newcomers []*file
	for _, match := range t.matchingFiles() {
		id := identify(match.info)
		f := t.files[id]
		switch {
		case f == nil:
			f = t.track(match.group, match.path, id)
			newcomers = append(newcomers, f)
		case seen[f]: // a link to it
			continue
		case f.Path != match.path:
			vacated[f.Path] = f
			f.Path, f.group = match.path, match.group
			t.save(f, nil)
		}
		seen[f], f.leftAt = true, time.Time{}
		f.observe(match.path, match.info)
	}

	others := map[string]map[fileID]sighting{}
	for _, f := range t.files {
		if !seen[f] {
			if f.leftAt.IsZero() {
				f.leftAt, vacated[f.Path] = time.Now(), f
			}
			t.pursue(f, others)
		}
		t.retire(f)
	}
	for _, f := range newcomers {
		f.predecessor = vacated[f.Path]
	}
}

// pursue keeps up with a file whose name no longer matches, as after a rotation:
// it may hold unread lines, and its writer may not have let go of it. The
// folders' other files are listed into others as needed.
func (t *source) pursue(f *file, others map[string]map[fileID]sighting) {
	if f.handle != nil {
		if f.refresh() {
			return
		}
		t.close(f)
	}
	dir := f.group.dir
	if others[dir] == nil {
		others[dir] = map[fileID]sighting{}
		for _, other := range t.list(dir, false) {
			others[dir][identify(other.info)] = other
		}
	}
	// With nothing read yet, only the name can show that the inode was not used again.
	if other, ok := others[dir][f.id]; ok && (f.HeadBytes > 0 || strings.HasPrefix(other.path, f.stem())) {
		f.observe(other.path, other.info)
	} else {
		f.size, f.modified, f.unread = 0, time.Time{}, false
	}
}

// finished reports whether f's writer seems done with it.
func (t *source) finished(f *file) bool {
	limit := t.idleTimeout
	if f.deleted {
		limit = min(limit, deletedLinger)
	}
	return time.Since(f.quietSince) >= limit
}

// retire lets go of a finished file, once its last line has been read.
func (t *source) retire(f *file) {
	if f.unread || !t.finished(f) {
		return
	}
	gone := !f.leftAt.IsZero()
	switch {
	case f.Offset < f.size && !f.drained:
		f.unread = true
	case gone && !f.deleted && t.unlisted[f.group.dir]: // it may be back with its folder
		t.close(f)
	case gone && time.Since(f.leftAt) >= deletedLinger: // a scan can miss a file while it is renamed
		t.forget(f)
	case !gone:
		t.close(f)
	}
}
