package component

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestGetters(t *testing.T) {
	number := func(s *Settings) any { return s.Int("k", 7, 1, 100) }
	flag := func(s *Settings) any { return s.Bool("k", false) }
	size := func(s *Settings) any { return s.Bytes("k", 7) }
	span := func(s *Settings) any { return s.Duration("k", time.Hour, time.Second) }
	choice := func(s *Settings) any { return s.Enum("k", "Text", "Text", "Writable") }
	for _, c := range []struct {
		value         string
		get           func(*Settings) any
		want, problem string
	}{
		{" 42 # why", number, "42", ""},
		{"", number, "7", ""},
		{"# later", number, "7", ""},
		{"1,000", number, "7", `k: "1,000" is not a whole number`},
		{"0", number, "7", "the least is 1"},
		{"101", number, "7", "the most is 100"},
		{"TRUE#x", flag, "true", ""},
		{"yes", flag, "false", "not one of true, false"},
		{"2 MiB", size, "2097152", ""},
		{"1,5GB", size, "7", "not a size"},
		{"-1", size, "7", "not a size"},
		{"3", span, "3s", ""},
		{"250ms", span, "250ms", ""},
		{"9223372036854775807", span, "2562047h47m16s", ""},
		{"-3", span, "1h0m0s", "not a time"},
		{"writable", choice, "Writable", ""},
		{"writeable", choice, "Text", `did you mean "Writable"?`},
		{"a, b\tc # d", func(s *Settings) any { return s.List("k") }, "[a b c]", ""},
		{"a#b", func(s *Settings) any { return s.String("k", "") }, "a#b", ""},
		{"/a # b", func(s *Settings) any { return s.String("k", "") }, "/a # b", "is part of this value"},
	} {
		s := NewSettings(map[string]string{"k": c.value})
		got, problems := fmt.Sprint(c.get(s)), s.Report().Problems
		if got != c.want || !strings.Contains(fmt.Sprint(problems), c.problem) || (len(problems) == 0) != (c.problem == "") {
			t.Errorf("%q: got %s with %v, want %s with %q", c.value, got, problems, c.want, c.problem)
		}
	}
}

func TestReport(t *testing.T) {
	s := NewSettings(map[string]string{
		"capcity": "1", "prot": "1", "batchSize": "5", "hdfs.old": "x", "map.a": "1", "jetty.x": "1",
		"kerberos": "true", "encryption.on": "false", "SSL": "true",
	})
	s.Int("capacity", 0, 0, 9)
	s.Bool("ssl", false)
	s.Require("port")
	hdfs := s.Sub("hdfs")
	hdfs.Int("batchSize", 0, 0, 9)
	hdfs.Alias("new", "old")
	hdfs.Int("new", 0, 0, 9)
	s.Map("map")
	s.Ignore("jetty.*")
	s.Unsupported("use TLS", "kerberos", "encryption.*")

	var got []string
	for _, p := range s.Report().Problems {
		got = append(got, fmt.Sprint(p.Warning, " ", p))
	}
	want := []string{
		`false port: is required; is "prot" meant to be "port"?`,
		`false hdfs.old: "x" is not a whole number; write digits only`,
		`false kerberos: is not supported: use TLS`,
		`false SSL: asks for protection that this key does not give here; mend or remove it; did you mean "ssl"?`,
		`true batchSize: is not a known key and has no effect; did you mean "hdfs.batchSize"?`,
		`true capcity: is not a known key and has no effect; did you mean "capacity"?`,
		`true prot: is not a known key and has no effect; did you mean "port"?`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if got := fmt.Sprint(s.Report().Asked); got != "[capacity hdfs.batchSize hdfs.new hdfs.old map.* port ssl]" {
		t.Errorf("asked for %s", got)
	}
}

func TestSecretsAreBlanked(t *testing.T) {
	s := NewSettings(map[string]string{"pin": `hun"ter1`, "keystore-password": "hunter2", "uri": "mongodb://me:hun@ter3@db/x"})
	s.Errorf("pin", "bad %q", s.Secret("pin"))
	s.Int("keystore-password", 0, 0, 1)
	s.Errorf("uri", "bad %s", s.String("uri", ""))
	s.Describef("%s", s.String("uri", ""))
	if got := fmt.Sprint(s.Report()); strings.Contains(got, "ter") || !strings.Contains(got, "me:***@db") {
		t.Errorf("got %s", got)
	}
}

func TestFind(t *testing.T) {
	r := Registry{SinkType{Name: "a", Aliases: []string{"org.X"}}, SourceType{Name: "b"}, SinkType{Name: "c"}, SinkType{Name: "mine", Aliases: []string{"C"}}}
	for name, want := range map[string]string{"A": "a", "org.x": "a", "b": "", "c": "mine"} {
		if got, _ := Find[Sink](r, name); got.Name != want {
			t.Errorf("%s: got %q, want %q", name, got.Name, want)
		}
	}
}
