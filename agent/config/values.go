package config

import (
	"errors"
	"maps"
	"slices"
)

// Values returns the keys as written, for a properties file that describes no
// agent. It fails on the first line that cannot be read.
func (f *File) Values() (map[string]string, error) {
	values, problems := map[string]string{}, slices.Clone(f.problems)
	for _, key := range slices.Sorted(maps.Keys(f.entries)) {
		values[key] = f.entries[key].Value
		problems = append(problems, f.entries[key].Problems...)
	}
	if i := slices.IndexFunc(problems, func(p Problem) bool { return !p.Warning }); i >= 0 {
		return nil, errors.New(problems[i].String())
	}
	return values, nil
}
