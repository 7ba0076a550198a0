package agents

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/store/state"
)

// The runs that have lent a login hold a shared lock on a record with this prefix, one for each file.
const loginPrefix = "login-"

// PutLogin writes a file of stand-ins, after Carry. It returns a lock, to be closed when the sandbox has ended.
func (f *Folder) PutLogin(name string, standIns []byte) (lock int, err error) {
	err = f.withLogin(name, func(c carrier, record int) error {
		if err := errors.Join(state.Lock(fsat.Dir(record), unix.LOCK_SH), c.put(File{Name: name}, standIns)); err != nil {
			return err
		}
		lock, err = unix.FcntlInt(uintptr(record), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	return lock, err
}

// RemoveLogin removes the stand-ins that an earlier run has left, which the agent might prefer to its key.
// They stay while a run uses them.
func (f *Folder) RemoveLogin(name string) error {
	return f.withLogin(name, func(c carrier, record int) error {
		own, _ := c.folder.ReadFile(name, MaxFileSize)
		if logins.HoldsStandIn(string(own)) && state.Lock(fsat.Dir(record), unix.LOCK_EX|unix.LOCK_NB) == nil {
			c.withdraw(name, carried{size: len(own), sum: state.Key(string(own))})
			return state.Lock(fsat.Dir(record), unix.LOCK_UN)
		}
		return nil
	})
}

func (f *Folder) withLogin(name string, act func(c carrier, record int) error) error {
	c, err := f.openCarrier()
	if err != nil {
		return err
	}
	defer c.close()
	record, err := c.records.Open(loginPrefix+state.Key(name), unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		return err
	}
	defer fsat.Dir(record).Close()
	return act(c, record)
}
