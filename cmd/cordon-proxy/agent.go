package main

import (
	"net"

	"github.com/cordon/cordon/internal/service"
	"github.com/cordon/cordon/internal/ssh/agent"
	"github.com/cordon/cordon/internal/ssh/login"
	"github.com/cordon/cordon/internal/wire"
)

// serveAgent lends the user's SSH agent for the logins that --ssh names.
func serveAgent(supervisor wire.Conn) error {
	var grants login.Grants
	return service.Serve(supervisor, &grants, func() (service.Handler, error) {
		return func(client net.Conn, report service.Report) { agent.Serve(client, grants, report) }, agent.Check(grants)
	})
}
