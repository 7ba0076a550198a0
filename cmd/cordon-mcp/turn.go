package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/nsjail"
)

// A model writes only a tool's name and arguments, so it can send neither of these.
const (
	// turnKey, in a call's _meta, names the turn that the call is in.
	turnKey = "cordon/turn"
	// endTurnMethod is a request that is no tool.
	endTurnMethod = "cordon/endTurn"
)

// turn is the client's name for the current turn.
type turn struct {
	mu   sync.Mutex
	name string
	// refused says that a turn could not end, as under --undoable where there is no broker.
	refused bool
}

// followTurn ends the turn if a call names another. If it cannot yet, a later call will.
func (c *connection) followTurn(meta mcp.Meta) {
	if meta[turnKey] == nil {
		return
	}
	name := fmt.Sprint(meta[turnKey])
	c.turn.mu.Lock()
	defer c.turn.mu.Unlock()
	if name == c.turn.name {
		return
	}
	if c.staging == nsjail.Stage || c.turn.refused {
		// The refusal takes half a second, and would come with every call.
		if len(c.runningJobs()) > 0 {
			c.notes.add(errors.New("the last turn goes on until its jobs have ended"))
			return
		}
	}
	if err := c.session.EndTurn(); err != nil {
		c.turn.refused = true
		c.notes.add(err)
		return
	}
	c.turn.name, c.turn.refused = name, false
}

func (c *connection) endTurnForClient(context.Context, *mcp.ServerSession, *mcp.ParamsBase) (*mcp.ResultBase, error) {
	return &mcp.ResultBase{}, c.session.EndTurn()
}

func turnIsFull(result nsjail.Result) bool {
	return slices.ContainsFunc(result.Denials, func(d nsjail.Denial) bool {
		return d.Kind == "command" && strings.HasSuffix(d.Rule, "commands.perTurn allows")
	})
}

// askForTurn lets the person end a turn that has run all its commands.
func (k *call) askForTurn() error {
	full := fmt.Sprintf("this turn has run %d commands, which is all that commands.perTurn allows",
		k.profile.Commands.PerTurn)
	if _, err := k.ask(question{action: "begin a new turn", why: full, onlyOnce: true}); err != nil {
		return advise(errors.New(full),
			"Stop here, and tell the person how far you are. They can begin a new turn with: cordon session end-turn "+
				k.session.Name())
	}
	return k.session.EndTurn()
}
