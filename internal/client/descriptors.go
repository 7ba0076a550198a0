package client

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

const (
	// MaxDescriptor is the highest number that one of Cmd.ExtraFiles can have in the command.
	MaxDescriptor = 1023
	// maxExtraFiles leaves room for cordon's own among the 253 descriptors that one message carries.
	maxExtraFiles = 128
)

// extraFiles checks ExtraFiles. It returns their descriptors, and the numbers that they are to have.
func (c *Cmd) extraFiles() (fds, numbers []int, err error) {
	for i, file := range c.ExtraFiles {
		if file == nil {
			continue
		}
		number := 3 + i
		if number > MaxDescriptor || len(fds) == maxExtraFiles {
			return nil, nil, fault.New(
				fmt.Sprintf("cannot pass descriptor %d: at most %d can be, with numbers up to %d", number, maxExtraFiles, MaxDescriptor),
				"pass fewer, or give them lower numbers")
		}
		if err := c.checkExtraFile(file); err != nil {
			return nil, nil, fmt.Errorf("cannot pass descriptor %d: %w", number, err)
		}
		fds, numbers = append(fds, int(file.Fd())), append(numbers, number)
	}
	return fds, numbers, nil
}

// checkExtraFile admits only a descriptor that gives access to one file, pipe or socket, and to nothing beyond it.
func (c *Cmd) checkExtraFile(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return fault.WithFix(err, "keep it open until the command has started")
	}
	var st unix.Stat_t
	_ = unix.Fstat(int(file.Fd()), &st) // it has just worked, but took a file with no type for a regular one
	flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	_, modesErr := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		return fault.New("it is a folder, from which the command could reach past the sandbox's mounts",
			"name the folder with --read, --write or --mount")
	case flags&unix.O_PATH != 0:
		return fault.New("it was opened with O_PATH, and so does not say what access to give", "open the file for reading or writing")
	case modesErr == nil, modesErr == unix.EIO: // one that has been hung up can be opened again
		return fault.New("it is a terminal, and the command never gets yours", "make the copy inside, as in -c 'COMMAND 3>&1'")
	case kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFSOCK && kind != unix.S_IFCHR:
		return fault.New("it is no file, pipe, socket or character device", "leave it out; name a block device with --device")
	case c.isReport(info):
		return fault.New("the report goes there, and the command could forge it", "give --report a descriptor of its own")
	}
	return nil
}

func (c *Cmd) isReport(info fs.FileInfo) bool {
	report, err := os.Stat(c.Report)
	return err == nil && os.SameFile(report, info)
}
