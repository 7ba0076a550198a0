package service

import (
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/wire"
)

// MaxClients is how many connections a socket has at once.
const MaxClients = 128

// Report returns once a decision is on record. If it fails, the act must not go ahead.
type Report func(Decision) error

// Handler serves one client, whose connection is closed afterwards.
type Handler func(client net.Conn, report Report)

// Serve is the main function of a mode. It fills config and calls prepare, whose error, with its fix,
// keeps the command from running. Then each client gets the handler, on a goroutine of its own.
func Serve(supervisor wire.Conn, config wire.Message, prepare func() (Handler, error)) error {
	if _, err := supervisor.Receive(config); err != nil {
		return err
	}
	handle, err := prepare()
	if err != nil {
		return supervisor.Send(&status{err.Error(), fault.Fix(err)})
	}
	if err := supervisor.Send(&status{}); err != nil {
		return err
	}
	fds, err := supervisor.Receive(ack{})
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fds[0]), "listener")
	listener, err := net.FileListener(file)
	_ = file.Close() // the listener has a copy
	if err != nil {
		return err
	}
	var mu sync.Mutex
	return accept(listener, handle, func(decision Decision) error {
		mu.Lock()
		defer mu.Unlock()
		if err := supervisor.Send(&decision); err != nil {
			return err
		}
		_, err := supervisor.Receive(ack{})
		return err
	})
}

func accept(listener net.Listener, handle Handler, report Report) error {
	slots := make(chan struct{}, MaxClients)
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		select {
		case slots <- struct{}{}:
			go func() {
				handle(client, report)
				<-slots
				_ = client.Close()
			}()
		default:
			_ = report(Decision{ // it is refused either way
				Outcome: audit.Refused, Target: "accept a connection",
				Rule: fmt.Sprintf("%d are open, which is the limit", MaxClients), Advice: "run fewer clients at once",
			})
			_ = client.Close()
		}
	}
}
