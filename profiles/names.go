package profiles

import (
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

const (
	namePattern  = `^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`
	imagePattern = `^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$`

	digits       = "0123456789"
	alphanumeric = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// checkName passes only what is safe as one part of a path, and as an argument.
func checkName(name, punctuation string, most int) error {
	if name == "" || len(name) > most || !strings.Contains(alphanumeric, name[:1]) ||
		strings.Trim(name, alphanumeric+punctuation) != "" {
		return fault.New(quote(name)+" is not a name",
			"use up to "+strconv.Itoa(most)+" letters, digits and any of "+quote(punctuation)+", starting with a letter or digit")
	}
	return nil
}

func checkHome(name string) error {
	if name == "" {
		return nil
	}
	return checkName(name, "._-", 64)
}

func checkImage(name string) error {
	if name == "" {
		return nil
	}
	return checkName(name, "._-:", 128)
}
