package session

import (
	"errors"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/internal/workspace/changes"
)

// OpenChanges locks the store of a folder, and asks a session that has it to let go.
func OpenChanges(stateDir state.Dir, folder string) (*changes.Store, error) {
	store, err := changes.Open(stateDir, folder)
	if !errors.Is(err, changes.ErrBusy) {
		return store, err
	}
	for _, name := range names(stateDir) {
		client, err := dialer{name: name, brief: true}.connect()
		if err != nil {
			continue // then it has no lock
		}
		var r reply
		if client.stage != supervisor.Direct && fsat.Within(client.workspace, folder) {
			r, _, _ = client.ask(&call{method: methodReleaseStage}) // nor has one that has just ended
		}
		client.close()
		if r.result.Err() != nil {
			return nil, sessionBusy{r.result.Err()}
		}
	}
	return changes.Open(stateDir, folder)
}

// OpenChangesToRead is OpenChanges for a caller that only looks. It does not wait for a session's jobs.
func OpenChangesToRead(stateDir state.Dir, folder string) (*changes.Store, error) {
	store, err := OpenChanges(stateDir, folder)
	if _, busy := errors.AsType[sessionBusy](err); busy {
		return changes.Peek(stateDir, folder)
	}
	return store, err
}

// sessionBusy is the refusal of a session in which something runs.
type sessionBusy struct{ error }

func (e sessionBusy) Unwrap() error { return e.error }
