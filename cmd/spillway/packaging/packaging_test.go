//go:build integration && linux

package packaging_test

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var checkout, _ = filepath.Abs("../../..")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run runs a command in dir, with any leading NAME=value in its environment.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "env", argv...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, output)
	}
	return string(output)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// openFolder is one that another user can work in, unlike t.TempDir.
func openFolder(t *testing.T) string {
	dir := must(os.MkdirTemp("", "spillway-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	run(t, dir, "chmod", "777", ".")
	return dir
}

func freePort() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// runsTheMainJob does what systemd would with the unit and the example file, in a folder of its own:
// it starts the agent without privileges, and waits to hear that it is ready. Then it sends lines through.
func runsTheMainJob(t *testing.T, binary, unit, example string) {
	dir, port, adminPort := openFolder(t), freePort(), freePort()
	moved := strings.NewReplacer("/usr/bin/spillway", binary, "/etc/spillway", dir, "/var/lib/spillway", dir, "4141", port, "9414", adminPort)
	write(t, filepath.Join(dir, "spillway.conf"), moved.Replace(string(must(os.ReadFile(example)))))
	unitText := moved.Replace(string(must(os.ReadFile(unit))))
	write(t, filepath.Join(dir, "spillway.service"), unitText)
	if _, err := exec.LookPath("systemd-analyze"); err == nil {
		if complaints := run(t, dir, "systemd-analyze", "verify", "./spillway.service"); strings.Contains(complaints, "spillway") {
			t.Error(complaints)
		}
	}

	socket := filepath.Join(dir, "notify")
	notices := must(net.ListenPacket("unixgram", socket))
	defer notices.Close()
	run(t, dir, "chmod", "777", socket)
	argv := strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unitText)[1])
	var log bytes.Buffer
	agent := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	agent.Dir, agent.Env, agent.Stderr = dir, []string{"NOTIFY_SOCKET=" + socket}, &log
	if os.Geteuid() == 0 {
		const nobody = 65534
		agent.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = agent.Process.Signal(syscall.SIGTERM) // Wait tells if it had ended
		if err := agent.Wait(); err != nil || t.Failed() {
			t.Errorf("the agent ended with %v:\n%s", err, &log)
		}
	}()
	notice := make([]byte, 100)
	deadline := time.Now().Add(time.Minute)
	_ = notices.SetReadDeadline(deadline)
	if n, _, err := notices.ReadFrom(notice); string(notice[:n]) != "READY=1" {
		t.Fatalf("the first notice is %q, %v", notice[:n], err)
	}

	const lines = "one\ntwo\nthree\n"
	write(t, filepath.Join(dir, "lines"), lines)
	run(t, dir, binary, "send", "--target", "127.0.0.1:"+port, "lines")
	for !strings.Contains(run(t, dir, binary, "status", "--json", "--admin", adminPort), `"queued":0`) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	if got := run(t, dir, "sh", "-c", "cat out/*"); got != lines {
		t.Errorf("the files hold %q", got)
	}
}

func TestIntegrationThePackagesRunTheMainJob(t *testing.T) {
	dir := openFolder(t)
	run(t, dir, "VERSION=v1.2.3", "TARGETS=linux/"+runtime.GOARCH, filepath.Join(checkout, "cmd/spillway/packaging/dist"), dir)
	run(t, dir, "sha256sum", "--check", "SHA256SUMS")
	deb, archive := "spillway_1.2.3_"+runtime.GOARCH+".deb", "spillway_1.2.3_linux_"+runtime.GOARCH
	run(t, dir, "dpkg-deb", "--raw-extract", deb, "deb")
	run(t, dir, "tar", "-xzf", archive+".tar.gz")
	run(t, dir, "cmp", "deb/usr/bin/spillway", archive+"/spillway")
	run(t, dir, "sh", "-n", "deb/DEBIAN/postinst", "deb/DEBIAN/prerm")
	run(t, dir, "bash", "-c", "source deb/usr/share/bash-completion/completions/spillway && complete -p spillway")

	binary := filepath.Join(dir, "deb/usr/bin/spillway")
	file := must(elf.Open(binary))
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is not static")
	}
	if version := run(t, dir, binary, "version"); !strings.HasPrefix(version, "spillway v1.2.3 linux/") {
		t.Errorf("the version is %q", version)
	}
	runsTheMainJob(t, binary, filepath.Join(dir, "deb/usr/lib/systemd/system/spillway.service"), filepath.Join(dir, "deb/etc/spillway/spillway.conf"))
}

func TestIntegrationGoInstallInACloneRunsTheMainJob(t *testing.T) {
	dir := openFolder(t)
	clone := filepath.Join(dir, "clone")
	run(t, dir, "git", "clone", "--quiet", "file://"+checkout, clone)
	// These two settings let it share the build cache with the test above.
	run(t, clone, "GOBIN="+dir, "CGO_ENABLED=0", "GOFLAGS=-trimpath", "go", "install", "./cmd/spillway")
	run(t, dir, "rm", "-rf", clone)
	runsTheMainJob(t, filepath.Join(dir, "spillway"), "spillway.service", "spillway.conf")
}

func TestIntegrationAnOutsideModuleEmbedsTheChannel(t *testing.T) {
	const module = "github.com/spillwaylog/spillway"
	dir := t.TempDir()
	_, program, _ := strings.Cut(string(must(os.ReadFile(filepath.Join(checkout, "README.md")))), "```go\n")
	program, _, _ = strings.Cut(program, "```")
	write(t, filepath.Join(dir, "main.go"), program)
	run(t, dir, "go", "mod", "init", "example.com/embed")
	run(t, dir, "go", "mod", "edit", "-replace", module+"="+checkout)
	run(t, dir, "go", "mod", "tidy")
	run(t, dir, "go", "build", "-o", "embed")
	if got := run(t, dir, "./embed"); !slices.Contains(strings.Split(got, "\n"), "hello") {
		t.Errorf("the README's program printed %q", got)
	}
	var linked []string
	for _, dep := range must(buildinfo.ReadFile(filepath.Join(dir, "embed"))).Deps {
		if dep.Path != module {
			linked = append(linked, dep.Path)
		}
	}
	if t.Log(linked); len(linked) > 4 {
		t.Errorf("it links %d other modules", len(linked))
	}
}
