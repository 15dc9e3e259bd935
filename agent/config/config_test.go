package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func parseAgent(t *testing.T, text string, properties map[string]string) *Agent {
	t.Helper()
	f, err := Parse("a.conf", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	a, err := f.Agent("", properties)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func problemsOf(a *Agent) string {
	all := fmt.Sprint(a.Problems)
	for _, entry := range a.Entries {
		all += fmt.Sprint(entry.Problems)
	}
	return strings.NewReplacer("[", "", "]", "").Replace(all)
}

func TestEveryWayOfSavingReadsAlike(t *testing.T) {
	const clean = "a1.sinks = k1 \\\n    k2\n# 配置 \\\na1.sinks.k1.path: /logs/x\n\n! note\na1.sinks.k1.port 41"
	must := func(text string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := map[string]string{"sinks": "1 k1 k2", "sinks.k1.path": "4 /logs/x", "sinks.k1.port": "7 41"}
	for name, text := range map[string]string{
		"clean":     clean,
		"CRLF":      strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":        strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":       "\uFEFF" + clean,
		"UTF-16LE":  must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"UTF-16BE":  must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"GBK":       must(simplifiedchinese.GBK.NewEncoder().String(clean)),
		"indented":  "\t" + strings.ReplaceAll(clean, "\n", "\n\u00A0 ") + "  \n",
		"no-break":  strings.ReplaceAll(clean, " = ", "\u00A0=\u00A0"),
		"cut short": clean + `\`,
	} {
		a := parseAgent(t, text, nil)
		got := map[string]string{}
		for key, entry := range a.Entries {
			got[key] = fmt.Sprint(entry.Line, " ", entry.Value)
		}
		if !maps.Equal(got, want) || problemsOf(a) != "" {
			t.Errorf("%s: got %q %s", name, got, problemsOf(a))
		}
	}
}

func TestValues(t *testing.T) {
	t.Setenv("SPILLWAY_TEST", "from-env")
	t.Setenv("SPILLWAY_EMPTY", "")
	const key = "a1.sinks.k1.x = "
	for _, c := range []struct{ lines, want, problem string }{
		{key + `日志 \u00e9\tx`, "日志 é\tx", ""},
		{key + `\\d+`, `\d+`, ""},
		{key + `\d+`, "d+", "a.conf:2: warning: a single backslash"},
		{key + `C:\users`, "", `a.conf:2: error: \u must be`},
		{key + `"/logs"`, `"/logs"`, "a.conf:2: warning: the quotes are part"},
		{key + "caf\xe9", "caf\uFFFD", "a.conf:2: error: is not UTF-8"},
		{key + "1 # \xc5\xe4", "1 # \uFFFD\uFFFD", ""},
		{key + "1\n" + key + "2", "2", "a.conf:3: warning: overrides line 2"},
		{key + "1\n= 2", "1", "a.conf:3: warning: this line has no key"},
		{key + "1\na2.sinks.k1.y = 2", "1", `no agent is called "a2"; did you mean "a1"?`},
		{key + "/${env:SPILLWAY_TEST}/", "/from-env/", ""},
		{key + "${env:SPILLWAY_EMPTY}", "", ""},
		{key + "${env:SPILLWAY_UNSET:-80}", "80", ""},
		{key + "${env:SPILLWAY_UNSET}", "${env:SPILLWAY_UNSET}", "error: the environment variable SPILLWAY_UNSET is not set"},
		{key + "${sys:p}", "property", ""},
		{key + "$${env:SPILLWAY_TEST}", "${env:SPILLWAY_TEST}", ""},
		{key + "${root}/x\nroot = ${env:SPILLWAY_TEST}", "from-env/x", ""},
		{key + "${root}\nroot = ${env:SPILLWAY_UNSET}", "${env:SPILLWAY_UNSET}", "a.conf:3: error: the environment variable"},
		{key + "${loop}\nloop = ${a1.sinks.k1.x}", "${a1.sinks.k1.x}", "error: refers to itself"},
		{key + "${SPILLWAY_TEST}", "${SPILLWAY_TEST}", "warning: ${...} names no key"},
		{key + "${date:yyyy}", "${date:yyyy}", "error: ${date:...} is not supported"},
		{key + "${f['SPILLWAY_TEST']}\na1.configfilters.f.type = env", "from-env", ""},
		{key + "${f['k']}\na1.configfilters.f.type = hadoop", "${f['k']}", "error: only config filters of type env"},
	} {
		a := parseAgent(t, "a1.sinks = k1\n"+c.lines, map[string]string{"p": "property"})
		got, problems := a.Entries["sinks.k1.x"].Value, problemsOf(a)
		if got != c.want || !strings.Contains(problems, c.problem) || (problems == "") != (c.problem == "") {
			t.Errorf("%q: got %q with %q, want %q with %q", c.lines, got, problems, c.want, c.problem)
		}
	}
}

func TestBareReferences(t *testing.T) {
	t.Setenv("SPILLWAY_TEST", "from-env")
	const text = "a1.sources = r1\na1.sources.r1.command = echo ${SPILLWAY_TEST:-x}"
	if a := parseAgent(t, text, nil); a.Entries["sources.r1.command"].Value != "echo ${SPILLWAY_TEST:-x}" || problemsOf(a) != "" {
		t.Errorf("a shell's variable was not left alone: %+v", a)
	}
	a := parseAgent(t, text, map[string]string{"propertiesImplementation": "org.apache.flume.node.EnvVarResolverProperties"})
	if got := a.Entries["sources.r1.command"].Value; got != "echo from-env" {
		t.Errorf("got %q", got)
	}
}

func TestReferencesCannotExplode(t *testing.T) {
	text := "a1.sinks = ${k60}\nk0 = xx\n"
	for i := range 60 {
		text += fmt.Sprintf("k%d = ${k%d}${k%d}\n", i+1, i, i)
	}
	if problems := problemsOf(parseAgent(t, text, nil)); !strings.Contains(problems, "expand to more than") {
		t.Errorf("got %q", problems)
	}
}

func TestStrayLineIsNotQuoted(t *testing.T) {
	problems := problemsOf(parseAgent(t, "a1.sinks = k1\na1.sinks.k1.password =\nhunter2.x", nil))
	if !strings.Contains(problems, "a.conf:3") || strings.Contains(problems, "hunter2") {
		t.Errorf("got %q", problems)
	}
}

func TestUnusableFiles(t *testing.T) {
	for _, c := range []struct{ text, agent, want string }{
		{"# nothing", "", "describes no agent"},
		{"a.sinks = k\nb.sinks = k", "", "agents a, b; choose one with -n"},
		{"a.sinks = k", "b", `no agent "b", only a`},
		{"a\x00.\x00", "", "NUL bytes"},
		{strings.Repeat("#", MaxFileBytes+1), "", "larger than 4 MiB"},
	} {
		f, err := Parse("a.conf", strings.NewReader(c.text))
		if err == nil {
			_, err = f.Agent(c.agent, nil)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestLaterFileOverrides(t *testing.T) {
	base, local := filepath.Join(t.TempDir(), "base"), filepath.Join(t.TempDir(), "local")
	for path, text := range map[string]string{base: "a.sinks = k\na.sinks.k.port = 1", local: "a.sinks.k.port = 2"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f, err := Read(base, local)
	if err != nil {
		t.Fatal(err)
	}
	a, err := f.Agent("a", nil)
	if err != nil {
		t.Fatal(err)
	}
	if port := a.Entries["sinks.k.port"]; port.Value != "2" || port.Position != (Position{local, 1}) || problemsOf(a) != "" || len(a.Files) != 2 {
		t.Errorf("got %+v", a)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a.sinks = k \\\n j\n#c\na.sinks.k.x: ${a.sinks} \\u00e9 ${env:X:-y}\r\n")
	f.Add("\xff\xfea\x00=\x00")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse("f", strings.NewReader(text))
		if err != nil {
			return
		}
		for _, name := range file.Agents() {
			if _, err := file.Agent(name, nil); err != nil && name != "" {
				t.Fatalf("agent %q is listed, but: %v", name, err)
			}
		}
	})
}
