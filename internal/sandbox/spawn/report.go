package spawn

import "golang.org/x/sys/unix"

// Send is for a program that was started with KeepsNotes.
func (n *Note) Send(fd int) {
	_ = unix.Sendmsg(fd, n.bytes(), nil, nil, unix.MSG_NOSIGNAL) // if init is gone there is nobody to tell
}
