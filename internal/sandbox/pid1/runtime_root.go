package pid1

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/sandbox/protocol"
	"github.com/cordon/cordon/mounts"
)

// An OCI runtime needs capabilities for each command, and init is to keep none.
// So init makes a user namespace below its own, once. The kernel gives every
// capability there to a process of the same user that enters it, and none of
// them counts in the sandbox's own namespaces: each mount stays locked as it is.

// HolderName is the argv[0] of a process that exists only until its namespaces have been opened.
const HolderName = "cordon-holder"

// Holder is that process's main function. Init kills it.
func Holder() error {
	for {
		_ = unix.Pause()
	}
}

// openRuntimeNamespaces returns that user namespace, and a mount namespace of its own whose root is the runtime's.
func openRuntimeNamespaces() (namespaces []int, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// Never unlocked, so the thread ends here, and its mount namespace with it.
		runtime.LockOSThread()
		if err = pivotToRuntimeRoot(); err == nil {
			namespaces, err = copyIntoUserNamespace()
		}
	}()
	<-done
	return namespaces, err
}

// pivotToRuntimeRoot moves the calling thread to a mount namespace whose root is the runtime's, with the view in it.
func pivotToRuntimeRoot() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Unmount(protocol.RuntimeRootInView, unix.MNT_DETACH); err != nil {
		return err
	}
	const whole = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE
	root, err := unix.OpenTree(unix.AT_FDCWD, protocol.RuntimeRootInView, whole)
	if err != nil {
		return err
	}
	if err := unix.Unmount(protocol.RuntimeRootInView, unix.MNT_DETACH); err != nil {
		return err
	}
	view, err := unix.OpenTree(unix.AT_FDCWD, "/", whole)
	if err != nil {
		return err
	}
	ops := []mounts.Op{{Kind: mounts.Tree, ID: 0, Target: "/"}, {Kind: mounts.Tree, ID: 1, Target: protocol.ViewInRuntimeRoot}}
	_, err = mounts.Apply(ops, []int{root, view})
	return err
}

// copyIntoUserNamespace needs a child, as a process with threads cannot make a user namespace.
func copyIntoUserNamespace() (namespaces []int, err error) {
	holder, err := syscall.ForkExec("/proc/self/exe", []string{HolderName}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: unix.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: unix.Getgid(), Size: 1}},
	}})
	if err != nil {
		return nil, err
	}
	user, userErr := unix.Open(fmt.Sprintf("/proc/%d/ns/user", holder), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	mount, mountErr := unix.Open(fmt.Sprintf("/proc/%d/ns/mnt", holder), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err := errors.Join(userErr, mountErr, unix.Kill(holder, unix.SIGKILL)); err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(holder, nil, 0, nil)
	}
	return []int{user, mount}, err
}
