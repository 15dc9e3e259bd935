package agent

import (
	"os"
	"strings"
	"testing"

	"github.com/spillwaylog/spillway/agent/config"
)

func TestDocsHaveEveryKeyOfTheAgentItself(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]string{"sinks": "k", "sinks.k.type": "x"}
	add := func(list, key string, types ...string) {
		for _, name := range types {
			values[list] += " " + name
			values[list+"."+name+"."+key] = name
		}
	}
	add(channelList, "type", dualType, memoryType, fileType, spillableType)
	add(sourceList, "selector.type", "replicating", "multiplexing", "load_balancing")
	add(groupList, "processor.type", "failover", "load_balance")

	for _, part := range Check(config.New("a1", values), Options{}).pending {
		for _, key := range part.settings.Report().Asked {
			start, family := strings.CutSuffix(key, "*")
			isList := part.path == "" && !strings.Contains(key, ".")
			if !isList && !strings.Contains(string(page), "`"+key+"`") && (!family || !strings.Contains(string(page), "`"+start)) {
				t.Errorf("%s reads %s, which the page lacks", part.path, key)
			}
		}
	}
}
