package cli_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spillwaylog/spillway/agent"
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
