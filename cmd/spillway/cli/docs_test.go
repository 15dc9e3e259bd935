package cli_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spillwaylog/spillway/agent"
	"github.com/spillwaylog/spillway/agent/component"
	"github.com/spillwaylog/spillway/agent/componenttest"
	"github.com/spillwaylog/spillway/agent/config"
	"github.com/spillwaylog/spillway/cmd/spillway/cli"
)

// readAll returns the text of the files that match patterns relative to the project's root.
func readAll(t *testing.T, patterns ...string) (texts []string) {
	t.Helper()
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join("../../..", pattern))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts = append(texts, string(data))
		}
	}
	if len(texts) == 0 {
		t.Fatalf("no file matches %v", patterns)
	}
	return texts
}

// documents reports whether text has the key in backticks. A family of keys, such
// as mapping.*, needs any one member.
func documents(text, key string) bool {
	if start, family := strings.CutSuffix(key, "*"); family {
		return strings.Contains(text, "`"+start)
	}
	return strings.Contains(text, "`"+key+"`")
}

func checkDocumented[C any](t *testing.T) {
	pages := readAll(t, "docs/components/*.md", "docs/configuration.md")
	for _, kind := range component.Types[C](cli.Builtins()) {
		var text string
		for _, page := range pages {
			if documents(strings.ToLower(page), strings.ToLower(kind.Name)) || strings.HasPrefix(page, "# TLS") {
				text += page
			}
		}
		if !documents(strings.ToLower(text), strings.ToLower(kind.Name)) {
			t.Errorf("no page names the type %s", kind.Name)
			continue
		}
		missing := slices.DeleteFunc(componenttest.Check(kind, nil).Asked, func(key string) bool { return documents(text, key) })
		if len(missing) > 0 {
			t.Errorf("%T %s reads keys that its pages lack: %v", kind, kind.Name, missing)
		}
	}
}

func TestDocsHaveEveryKeyOfEveryComponent(t *testing.T) {
	checkDocumented[component.Source](t)
	checkDocumented[component.Sink](t)
	checkDocumented[component.Channel](t)
	checkDocumented[component.Interceptor](t)
	checkDocumented[component.Gate](t)
}

func fenced(text, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// The page's examples after the first are changes to the first.
func TestDocsConfigurationExamplesAreValid(t *testing.T) {
	blocks := fenced(readAll(t, "docs/configuration.md")[0], "properties")
	for _, block := range blocks {
		file, err := config.Parse("example", strings.NewReader(blocks[0]+block))
		if err != nil {
			t.Fatal(err)
		}
		cfg, err := file.Agent("a1", nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, problem := range agent.Check(cfg, agent.Options{Registry: cli.Builtins(), Logger: slog.New(slog.DiscardHandler)}).Problems {
			if !strings.HasPrefix(problem.Message, "overrides line") {
				t.Errorf("%s\nin\n%s", problem, block)
			}
		}
	}
}

func TestDocsShowOnlyComponentsThatAreTested(t *testing.T) {
	flatten := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	examples := flatten(strings.Join(readAll(t, "agent/example*_test.go"), ""))
	for _, block := range fenced(readAll(t, "docs/writing-a-component.md")[0], "go") {
		if !strings.HasPrefix(block, "package main") && !strings.Contains(examples, flatten(block)) {
			t.Errorf("this is not in the agent's examples:\n%s", block)
		}
	}
}
