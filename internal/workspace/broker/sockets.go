package broker

import "github.com/cordon/cordon/internal/network/sockets"

// answerSocket reports whether it has dealt with the call.
func (c *call) answerSocket() bool {
	return c.Sockets != nil && c.Sockets.Serve(sockets.Call{Call: c.thread})
}
