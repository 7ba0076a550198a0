package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/scrub"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/terminal"
)

// refuseDirectoryStreams stops a run whose standard stream is a directory,
// from which ".." leads into the host's own tree.
func refuseDirectoryStreams(streams [3]int) error {
	for i, name := range []string{"input", "output", "error"} {
		var st unix.Stat_t
		if unix.Fstat(streams[i], &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR {
			return fault.New("standard "+name+" is a folder", "redirect it to a file, a pipe or /dev/null")
		}
	}
	return nil
}

// capturedEach is how much a Result keeps of the start of a stream, and again of its end.
const capturedEach = 512 << 10

// streams are a command's three, and what carries them to the caller's.
type streams struct {
	// fds are the command's. One that is to be the private terminal is -1 until attach.
	fds [3]int
	// childEnds are those of them that were opened for it.
	childEnds []int
	relay     *terminal.Relay
	attached  bool
	// lostInput tells of typed lines that reached neither the command nor the shell.
	lostInput error
	// unread are the ends of pipes and terminals that nothing reads any more.
	unread    []int
	stdinPipe *os.File
	drains    []*drain
	captured  *[2]excerpt.Writer
}

// openStreams passes a file on as it is, unless its output must be scrubbed. end must follow, also if it fails.
func (c *Cmd) openStreams(secrets *scrub.Set, log string) (s *streams, err error) {
	s = new(streams)
	outputs := [3]io.Writer{1: c.Stdout, 2: c.Stderr}
	if c.Capture {
		s.captured = &[2]excerpt.Writer{{Each: capturedEach}, {Each: capturedEach}}
		outputs[1], outputs[2] = &s.captured[0], &s.captured[1]
	}
	file, _ := c.Stdin.(*os.File)
	s.fds[0], err = s.descriptor(c, 0, file, c.Stdin == nil)
	for i := 1; i < 3 && err == nil; i++ {
		file, _ := outputs[i].(*os.File)
		s.fds[i], err = s.descriptor(c, i, file, outputs[i] == nil)
	}
	if err == nil {
		err = cmp.Or(refuseDirectoryStreams(s.fds), refuseLogAmong(s.fds[:], log))
	}
	if err != nil {
		return s, err
	}
	s.relay = terminal.Find(s.fds, secrets)
	// Two streams to one place share a pipe, which keeps their order.
	var stats [3]unix.Stat_t
	for i, fd := range s.fds {
		_ = unix.Fstat(fd, &stats[i]) // there is nothing to know of -1
	}
	shared := stats[1].Dev == stats[2].Dev && stats[1].Ino == stats[2].Ino
	if s.fds[1] < 0 {
		shared = sameWriter(outputs[1], outputs[2])
	}
	for i, fd := range s.fds {
		// A session's Landlock has no rule for this caller's file, so "> /dev/stderr" needs a pipe.
		unreachable := c.Session != nil && stats[i].Mode&unix.S_IFMT == unix.S_IFREG
		switch {
		case s.relay != nil && s.relay.FDs&(1<<i) != 0:
			s.fds[i] = -1
		case i == 0 && fd < 0:
			s.fds[0], err = s.pipeFrom(c.Stdin)
		case i == 0, fd >= 0 && secrets == nil && !unreachable:
		case i == 2 && shared:
			s.fds[2] = s.fds[1]
		default:
			s.fds[i], err = s.drainTo(outputs[i], fd, secrets)
		}
		if err != nil {
			return s, fmt.Errorf("connect the command's streams: %w", err)
		}
	}
	return s, nil
}

// descriptor returns that of stream i, or -1 for one that is no file.
func (s *streams) descriptor(c *Cmd, i int, file *os.File, unset bool) (int, error) {
	switch {
	case file != nil:
		return int(file.Fd()), nil
	case !unset:
		return -1, nil
	case !c.Embedded:
		return i, nil
	}
	return s.null()
}

func (s *streams) null() (int, error) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err == nil {
		s.childEnds = append(s.childEnds, null)
	}
	return null, err
}

func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // a type that cannot be compared
	return a == b
}

// pipe returns the command's end, and ours, which alone does not block: programs do not expect EAGAIN.
func (s *streams) pipe(theirs int) (int, *os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return -1, nil, err
	}
	s.childEnds = append(s.childEnds, ends[theirs])
	_ = unix.SetNonblock(ends[1-theirs], true) // a pipe always takes this
	return ends[theirs], os.NewFile(uintptr(ends[1-theirs]), "pipe"), nil
}

func (s *streams) pipeFrom(source io.Reader) (fd int, err error) {
	if fd, s.stdinPipe, err = s.pipe(0); err == nil {
		go func(feed *os.File) {
			_, _ = io.Copy(feed, source) // the command need not read it all
			_ = feed.Close()
		}(s.stdinPipe)
	}
	return fd, err
}

// drain copies a pipe to where its stream is to go.
type drain struct {
	pipe *os.File
	to   io.WriteCloser
	// file, if set, is ours to close.
	file   *os.File
	copied chan error
}

// drainTo drains into the descriptor fd or, if that is -1, into target.
func (s *streams) drainTo(target io.Writer, fd int, secrets *scrub.Set) (int, error) {
	theirs, pipe, err := s.pipe(1)
	if err != nil {
		return -1, err
	}
	d := &drain{pipe: pipe, copied: make(chan error, 1)}
	if fd >= 0 {
		// By another number, since Go dies of a broken pipe on 1 or 2.
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3); err != nil {
			_ = pipe.Close()
			return -1, err
		}
		d.file = os.NewFile(uintptr(fd), "output")
		target = d.file
	}
	d.to, s.drains = secrets.Writer(target), append(s.drains, d)
	go func() {
		_, err := io.Copy(d.to, pipe)
		if !os.IsTimeout(err) {
			_ = pipe.Close() // so that the command learns that nobody reads
		}
		d.copied <- err
	}()
	return theirs, nil
}

// end takes what the pipe holds and does not wait for its end, since other
// processes may have it. It returns the pipe's descriptor, or -1.
func (d *drain) end(result *supervisor.Result) (fd int) {
	_ = d.pipe.SetReadDeadline(time.Now()) // it may be closed already
	fd, err := -1, <-d.copied
	if raw, rawErr := d.pipe.SyscallConn(); os.IsTimeout(err) && rawErr == nil {
		_ = raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 3) }) // it is open
		size, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
		rest := make([]byte, size)
		if n, _ := unix.Read(fd, rest); n > 0 {
			_, err = d.to.Write(rest[:n])
		}
	}
	if err = cmp.Or(err, d.to.Close()); err != nil && !errors.Is(err, unix.EPIPE) {
		result.Fail(fault.WithFix(fmt.Errorf("cannot pass the command's output on: %w", err), "make room for it, or send it elsewhere"))
	}
	_ = d.pipe.Close()
	if d.file != nil {
		_ = d.file.Close()
	}
	return fd
}

// attach joins the caller's terminal to the private one.
func (s *streams) attach(master, peer int) error {
	s.childEnds = append(s.childEnds, peer)
	for i := range s.fds {
		if s.relay.FDs&(1<<i) != 0 {
			s.fds[i] = peer
		}
	}
	err := s.relay.Attach(master)
	s.attached = err == nil
	return err
}

// closeChildEnds closes our copies, so that a pipe ends when the command closes it.
func (s *streams) closeChildEnds() {
	fsat.CloseAll(s.childEnds)
	s.childEnds = nil
}

func (s *streams) closeTerminal() {
	if s.attached {
		s.attached = false
		var master int
		master, s.lostInput = s.relay.Close()
		if master >= 0 {
			s.unread = append(s.unread, master)
		}
	}
}

// end passes on the rest of the output. It returns where more may come, for the caller to close.
func (s *streams) end(result *supervisor.Result) []int {
	if s == nil {
		return nil
	}
	s.closeChildEnds()
	s.closeTerminal()
	result.AddNotes(s.lostInput)
	if s.stdinPipe != nil {
		_ = s.stdinPipe.Close() // it may be closed already
	}
	for _, d := range s.drains {
		if fd := d.end(result); fd >= 0 {
			s.unread = append(s.unread, fd)
		}
	}
	if s.captured != nil {
		result.Stdout, result.Stderr = s.captured[0].String(), s.captured[1].String()
		result.Truncated = s.captured[0].Cut() || s.captured[1].Cut()
	}
	return s.unread
}
