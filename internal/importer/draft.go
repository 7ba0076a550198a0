package importer

import (
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// draft is the profile being made.
type draft struct {
	Version     int    `json:"version"`
	Description string `json:"description"`
	Extends     string `json:"extends"`
	Filesystem  struct {
		Read    []string `json:"read,omitempty"`
		Write   []string `json:"write,omitempty"`
		Hide    []string `json:"hide,omitempty"`
		Protect []string `json:"protect,omitempty"`
		Sockets []string `json:"sockets,omitempty"`
	} `json:"filesystem,omitzero"`
	Network struct {
		Mode      profiles.NetworkMode `json:"mode,omitempty"`
		Allow     []string             `json:"allow,omitempty"`
		Requests  []string             `json:"requests,omitempty"`
		Deny      []string             `json:"deny,omitempty"`
		HostPorts []uint16             `json:"hostPorts,omitempty"`
	} `json:"network,omitzero"`
	Env struct {
		Keep []string          `json:"keep,omitempty"`
		Drop []string          `json:"drop,omitempty"`
		Set  map[string]string `json:"set,omitempty"`
	} `json:"env,omitzero"`
	Commands struct {
		Allow []string `json:"allow,omitempty"`
		Ask   []string `json:"ask,omitempty"`
		Deny  []string `json:"deny,omitempty"`
	} `json:"commands,omitzero"`
	Approval profiles.Approval `json:"approval,omitempty"`

	home, workspace string
	rules           int
	// notes name what was left out or made stricter. unimportable names the restrictions that fail the import.
	notes, unimportable []string
	// deniesAllHosts, deniedPorts and deniedLoopback are the denials that applyNetworkDenials applies.
	deniesAllHosts bool
	deniedPorts    []source
	deniedLoopback []string
	// readOnlyNetwork names the setting, if any, that limits every host to reading.
	readOnlyNetwork string
}

// source is a value with the words that name its place in the file.
type source struct{ value, from string }

func (d *draft) note(what, why string) { d.notes = append(d.notes, what+": "+why) }

func (d *draft) cannotImport(what, why string) {
	d.unimportable = append(d.unimportable, what+" ("+why+")")
}

// overLimit counts rules, and reports whether there are too many to go on with.
func (d *draft) overLimit(more int) bool {
	d.rules += more
	return d.rules > maxRules
}

// add puts a value in a list if the flag of that list accepts it.
func (d *draft) add(list *[]string, flag, value string) error {
	if d.overLimit(1) {
		return nil // the import fails for that
	}
	// A request without folders reads no file.
	if _, err := profiles.Load(profiles.Request{Flags: []profiles.Flag{{Name: flag, Value: value}}}); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "--"+flag+": "))
	}
	addOnce(list, value)
	return nil
}

// addGrant adds a rule that widens the profile, and so can be left out.
func (d *draft) addGrant(list *[]string, flag, value, from string) bool {
	err := d.add(list, flag, value)
	if err != nil {
		d.note(from, err.Error())
	}
	return err == nil
}

// addRestriction adds a rule that narrows the profile, and so cannot be left out.
func (d *draft) addRestriction(list *[]string, flag, value, from string) {
	if err := d.add(list, flag, value); err != nil {
		d.cannotImport(from, err.Error())
	}
}

func addOnce(list *[]string, value string) {
	if !slices.Contains(*list, value) {
		*list = append(*list, value)
	}
}
