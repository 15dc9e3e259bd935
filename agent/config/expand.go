package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^{}]*\}`)
	filterKey = regexp.MustCompile(`^(\w+)\[['"]?(.*?)['"]?\]$`)
)

// An expander resolves ${...} in the values of one agent.
type expander struct {
	file  *File
	agent *Agent
	done  map[string]Entry
	busy  map[string]bool // being expanded: to meet one again is a cycle
	room  int             // bytes that references may still add, as they can double a value at each step
}

func newExpander(f *File, a *Agent) *expander {
	return &expander{file: f, agent: a, done: map[string]Entry{}, busy: map[string]bool{}, room: MaxFileBytes}
}

func (x *expander) entry(key string) Entry {
	if e, ok := x.done[key]; ok {
		return e
	}
	e := x.file.entries[key]
	e.Problems = slices.Clone(e.Problems)
	x.busy[key] = true
	e.Value = reference.ReplaceAllStringFunc(e.Value, func(written string) string {
		if written == "$${" {
			return "${"
		}
		value := x.resolve(key, &e, written)
		if x.room -= len(value); x.room < 0 {
			e.complain(false, "references expand to more than %d MiB", MaxFileBytes>>20)
			return ""
		}
		return value
	})
	delete(x.busy, key)
	x.done[key] = e
	return e
}

// resolve returns the value of one reference in key's entry, or the reference as written.
func (x *expander) resolve(key string, e *Entry, written string) string {
	name, fallback, hasFallback := strings.Cut(written[2:len(written)-1], ":-")
	scheme, argument, _ := strings.Cut(name, ":")
	filter := filterKey.FindStringSubmatch(name)
	_, isKey := x.file.entries[name]

	var value, advice string
	var found bool
	switch {
	case scheme == "env":
		value, found = os.LookupEnv(argument)
		advice = "the environment variable " + argument + " is not set; set it, or write ${env:" + argument + ":-default}"
	case scheme == "sys":
		value, found = x.agent.Properties[argument]
		advice = "the property " + argument + " is not set; pass -D" + argument + "=value"
	case scheme == "java" || scheme == "date":
		advice = "${" + scheme + ":...} is not supported; pass the value in as ${env:NAME}"
	case filter != nil && x.filterType(filter[1]) == "env":
		value, found = os.LookupEnv(filter[2])
		advice = "the environment variable " + filter[2] + " is not set"
	case filter != nil && x.filterType(filter[1]) != "":
		advice = "only config filters of type env are supported; pass the value in as ${env:NAME}"
	case x.busy[name]:
		advice = "refers to itself"
	case isKey:
		target := x.entry(name)
		if i := slices.IndexFunc(target.Problems, func(p Problem) bool { return !p.Warning }); i >= 0 {
			e.Problems = append(e.Problems, target.Problems[i])
		}
		return target.Value
	case strings.HasSuffix(x.agent.Properties["propertiesImplementation"], "EnvVarResolverProperties"):
		value, found = os.LookupEnv(name)
	}

	switch {
	case found:
		return value
	case advice == "" && strings.HasSuffix(key, ".command"): // the shell's, with its own ":-"
	case hasFallback:
		return fallback
	case advice != "":
		e.complain(false, "%s", advice)
	case !strings.HasSuffix(key, "replaceString"): // there it names a group
		e.complain(true, "${...} names no key and is left as written; for an environment variable write ${env:NAME}")
	}
	return written
}

func (x *expander) filterType(name string) string {
	return strings.ToLower(x.file.entries[x.agent.Name+".configfilters."+name+".type"].Value)
}
