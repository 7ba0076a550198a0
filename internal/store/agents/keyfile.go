package agents

import (
	"bytes"
	"errors"

	"github.com/cordon/cordon/internal/store/state"
)

// keyPrefix starts the name of the record that holds what a key's file was last given.
const keyPrefix = "key-"

// PutKey writes a file that holds a key's stand-in, for an agent that reads no variable.
func (f *Folder) PutKey(name string, text []byte) error {
	c, err := f.openCarrier()
	if err != nil {
		return err
	}
	defer c.close()
	if own, _ := c.folder.ReadFile(name, int64(len(text))); bytes.Equal(own, text) {
		return nil
	}
	return errors.Join(c.replace(c.records, keyPrefix+state.Key(name), text, 0o600), c.put(File{Name: name}, text))
}

// RemoveKey removes what PutKey wrote in an earlier run, unless something else has taken its place.
func (f *Folder) RemoveKey(name string) error {
	c, err := f.openCarrier()
	if err != nil {
		return err
	}
	defer c.close()
	if text, err := c.records.ReadFile(keyPrefix+state.Key(name), MaxFileSize); err == nil {
		c.withdraw(name, carried{size: len(text), sum: state.Key(string(text))})
	}
	return nil
}
