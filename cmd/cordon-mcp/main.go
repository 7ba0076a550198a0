// Command cordon-mcp is "cordon mcp": it serves an agent's tools over the Model
// Context Protocol, on stdio, from one session. It is the only program that links the SDK.
//
// It runs on the host with the user's rights. It trusts the client program to
// speak for the person: answers to questions, and the ends of turns. It does not
// trust a tool's arguments, which the model writes, nor anything in the sandbox.
//
// The session's supervisor and init are this program too, so it starts as cordon does.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// softMemoryLimit is where the collector stops trading memory for speed.
const softMemoryLimit = 64 << 20

func main() {
	var sandbox cli.Sandbox
	var staging cli.Staging
	program := cli.Program{Root: &urfave.Command{
		Name:        "cordon mcp",
		Usage:       "serve an agent's tools over MCP, on stdin and stdout",
		Description: "cordon mcp -w ~/app --undoable  # as the server's command, in the agent's settings",
		Flags:       append(sandbox.Flags(), staging.Flags()...),
		Action: cli.Args(0, 0, func([]string) error {
			options, err := sandbox.Options()
			mode, modeErr := staging.Mode()
			if err = errors.Join(err, modeErr); err != nil {
				return err
			}
			return serve(options, mode)
		}),
	}}
	if err := program.Run(os.Args[1:]); err != nil {
		cli.Report(err)
		os.Exit(nsjail.ExitFailed)
	}
}

// serve returns when the client has gone, or has told it to end, and the session has cleaned up.
func serve(options nsjail.Options, staging nsjail.Staging) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	// The SDK leaves large buffers behind each message, and collecting them was a fifth of a short call's work.
	debug.SetGCPercent(300)
	debug.SetMemoryLimit(softMemoryLimit)
	c, err := connect(ctx, options, staging)
	if err != nil {
		return err
	}
	server, err := c.server()
	if err == nil {
		ended := make(chan error, 1)
		go func() { ended <- server.Run(ctx, stdioTransport()) }()
		select {
		case err = <-ended:
		case <-ctx.Done(): // Run would wait for a client that does not read
		}
	}
	if ctx.Err() != nil {
		err = nil
	} else if err != nil {
		err = fault.WithFix(err, "the client must write one JSON-RPC message a line")
	}
	stop()
	return errors.Join(err, c.session.Stop())
}
