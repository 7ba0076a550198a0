// Package fault pairs an error with what the user can do about it, and makes
// untrusted text safe to show. It trusts nothing and runs on the host.
package fault

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

type fixable struct {
	error
	fix string
}

func (e fixable) Unwrap() error { return e.error }

// WithFix attaches a remedy to err: a flag, a command or one short sentence.
func WithFix(err error, fix string) error { return fixable{err, fix} }

// New returns an error with the given cause and remedy.
func New(cause, fix string) error { return WithFix(errors.New(cause), fix) }

// Fix returns the outermost remedy attached to err, or "".
func Fix(err error) string {
	if e, ok := errors.AsType[fixable](err); ok {
		return e.fix
	}
	return ""
}

// Printable escapes what a terminal would act on or not show, so that a file
// name cannot forge a line of cordon's output.
func Printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case strconv.IsPrint(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		text = text[size:]
	}
	return out.String()
}

// ShellWord quotes word so that a fix can be pasted into a shell.
func ShellWord(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=@%:,./"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Flatten returns the errors that err joins, or err alone. For nil it returns none.
func Flatten(err error) (all []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			all = append(all, Flatten(one)...)
		}
	} else if err != nil {
		all = append(all, err)
	}
	return all
}

// Tell passes each note that is not nil to callback, if that is set.
func Tell(callback func(error), notes ...error) {
	for _, note := range notes {
		if callback != nil && note != nil {
			callback(note)
		}
	}
}
