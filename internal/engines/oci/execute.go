package oci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/pid1"
	"github.com/cordon/cordon/internal/wire"
)

// execute is the main function of the process that becomes the command.
func execute() error {
	unix.CloseOnExec(ordersFD)
	unix.CloseOnExec(outcomeFD)
	var o orders
	data, err := io.ReadAll(os.NewFile(ordersFD, "orders"))
	if err = errors.Join(err, wire.Decode(data, &o)); err == nil {
		err = o.confine()
	}
	var errno syscall.Errno
	if err == nil {
		errno = unix.ENOEXEC
	} else {
		// Before the outcome, after which the container may end at any time.
		_, _ = os.Stderr.WriteString("cordon: " + err.Error() + "\n")
	}
	for i := 0; i < len(o.Programs) && errno == unix.ENOEXEC; i++ {
		errno, _ = errors.AsType[syscall.Errno](syscall.Exec(o.Programs[i].Path, o.Programs[i].Args, o.Env))
	}
	_, err = unix.Write(outcomeFD, binary.NativeEndian.AppendUint32(nil, uint32(errno)))
	return err
}

// confine does to the calling thread what init does to itself under the namespaces engine.
func (o *orders) confine() error {
	if err := pid1.Settle(o.Dir); err != nil {
		return err
	}
	unix.Umask(o.Umask)
	for s := syscall.Signal(1); s <= 64; s++ {
		if o.Ignored>>(s-1)&1 != 0 {
			signal.Ignore(s)
		}
	}
	if err := o.Landlock.Restrict([]int{1, 2}); err != nil {
		return fmt.Errorf("load Landlock: %w", err)
	}
	for _, filter := range o.Filters {
		if err := loadFilter(filter); err != nil {
			return fmt.Errorf("load the seccomp filter: %w", err)
		}
	}
	return nil
}
