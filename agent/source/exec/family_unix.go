//go:build unix

package exec

import (
	"fmt"
	"os/exec"
	"sync"
	"syscall"
)

// A family is a command and its descendants, as one process group.
//
// The group's leader is a shell that waits on a pipe from the agent. However the
// agent ends, even by kill -9, the pipe closes and the shell kills the group.
type family struct {
	group int
	kill  func()
}

const watchdog = `trap '' HUP INT TERM; read _; kill -KILL 0`

func startFamily(command *exec.Cmd) (*family, error) {
	leader := exec.Command("/bin/sh", "-c", watchdog)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := leader.StdinPipe() // held open by leader until its Wait
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the shell that watches over the command: %w", err)
	}
	f := &family{group: leader.Process.Pid}
	// The group's number cannot be used again until the leader has been waited for.
	f.kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-f.group, syscall.SIGKILL)
		_ = leader.Wait()
	})
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: f.group}
	if err := command.Start(); err != nil {
		f.kill()
		return nil, err
	}
	return f, nil
}

// terminate asks the family to end. It must not follow kill.
func (f *family) terminate() { _ = syscall.Kill(-f.group, syscall.SIGTERM) }
