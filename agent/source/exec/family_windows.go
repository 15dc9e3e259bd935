package exec

import (
	"errors"
	"os/exec"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A family is a command and its descendants, as one job that ends when its handle
// is closed, which Windows does however the agent ends.
type family struct{ kill func() }

func startFamily(command *exec.Cmd) (*family, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	f := &family{kill: sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		f.kill()
		return nil, err
	}
	var assignErr error
	err = command.Process.WithHandle(func(process uintptr) { assignErr = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	if err = errors.Join(err, assignErr); err != nil {
		f.kill()
		return nil, errors.Join(err, command.Process.Kill(), command.Wait())
	}
	return f, nil
}

// terminate kills, since Windows has no gentler way for a program with no console.
func (f *family) terminate() { f.kill() }
