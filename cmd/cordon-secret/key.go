package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"filippo.io/age"
	"github.com/godbus/dbus/v5"
	"github.com/zalando/go-keyring"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/secrets"
)

const (
	// service names cordon's items in the keyring.
	service = "cordon"
	// unlockTimeout is how long the person has to unlock the keyring.
	unlockTimeout = time.Minute
)

var errNoKeyring = errors.New("there is none on this session's D-Bus")

// newKey makes a key, and puts it in the keyring if there is one. A keyring
// that refuses it is an error: a file would be weaker than what the user expects.
func newKey() (*secrets.Key, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	key := &secrets.Key{Recipient: identity.Recipient().String()}
	switch err := withKeyring(func() error { return keyring.Set(service, key.Recipient, identity.String()) }); {
	case errors.Is(err, errNoKeyring):
		key.Identity = identity.String()
	case err != nil:
		return nil, fault.WithFix(fmt.Errorf("cannot put the key to the secrets in the desktop keyring: %w", err),
			"unlock the keyring; or, to keep the key in a file, set the first secret with DBUS_SESSION_BUS_ADDRESS=disabled:")
	}
	return key, nil
}

func identityOf(key secrets.Key) (*age.X25519Identity, error) {
	text := key.Identity
	if text == "" {
		switch err := withKeyring(func() (err error) { text, err = keyring.Get(service, key.Recipient); return err }); {
		case errors.Is(err, keyring.ErrNotFound):
			return nil, errors.New("the key to the secrets is missing from the desktop keyring")
		case err != nil:
			return nil, fault.WithFix(fmt.Errorf("cannot get the key to the secrets from the desktop keyring: %w", err),
				"unlock the keyring, and run cordon in the desktop's session or with its DBUS_SESSION_BUS_ADDRESS")
		}
	}
	// The parser's complaint is left out, because it can quote the key.
	identity, err := age.ParseX25519Identity(text)
	if err != nil || identity.Recipient().String() != key.Recipient {
		return nil, errors.New("the key to the secrets is damaged")
	}
	return identity, nil
}

// withKeyring calls use if there is a keyring. The library would start a bus
// where there is none, and wait for ever on a prompt that nobody sees.
func withKeyring(use func() error) error {
	done := make(chan error, 1)
	go func() {
		err := findKeyring()
		if err == nil {
			err = use()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(unlockTimeout):
		return errors.New("it did not answer in a minute")
	}
}

func findKeyring() error {
	bus, err := dbus.SessionBusPrivateNoAutoStartup()
	if err != nil {
		return errNoKeyring
	}
	defer func() { _ = bus.Close() }()
	// Another user's bus, as under sudo -E, turns us away.
	if bus.Auth(nil) != nil || bus.Hello() != nil {
		return errNoKeyring
	}
	for _, method := range []string{"ListNames", "ListActivatableNames"} {
		var names []string
		if err := bus.BusObject().Call("org.freedesktop.DBus."+method, 0).
			Store(&names); err != nil || slices.Contains(names, "org.freedesktop.secrets") {
			return err
		}
	}
	return errNoKeyring
}
