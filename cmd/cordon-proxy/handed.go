package main

import (
	"errors"
	"net"
	"os"
)

// stream is a TCP or a unix socket.
type stream interface {
	net.Conn
	CloseWrite() error
}

// handedConn is a socket from the supervisor.
type handedConn struct {
	stream
	// ahead is what the supervisor had read from it.
	ahead []byte
	// closed, if set, is called after Close.
	closed func()
}

func newHandedConn(fds []int, ahead []byte) (*handedConn, error) {
	// The kernel drops a descriptor for which there is no room.
	if len(fds) == 0 {
		return nil, errors.New("cordon-proxy has too many open files")
	}
	file := os.NewFile(uintptr(fds[0]), "socket")
	defer func() { _ = file.Close() }()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(stream)
	if !ok {
		return nil, errors.Join(errors.New("the socket is not a stream"), conn.Close())
	}
	return &handedConn{stream: socket, ahead: ahead}, nil
}

func (c *handedConn) Read(data []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.stream.Read(data)
	}
	n := copy(data, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

func (c *handedConn) Close() error {
	if c.closed != nil {
		defer c.closed()
	}
	return c.stream.Close()
}
