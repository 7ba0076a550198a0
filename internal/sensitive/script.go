package sensitive

import (
	"path"
	"slices"
	"strings"
)

// InScript is Value for a command line, a line of a script or a rule. It passes what only speaks of a secret or stands
// for one, such as a pattern or a command's output: a hook that looks for secrets must go on working.
func InScript(text string) bool {
	return Redact(text) != text || hasMarker(strings.ToLower(text), sureMarkers) || hasAuthorization(text) || hasPasswordOption(text) ||
		hasLogin(text) || hasField(text, isLiteralSecret)
}

// isLiteralSecret judges the text after a field's name. Only a password or the like can be a plain word.
func isLiteralSecret(name, after string) bool {
	field := fieldValue(after)
	endsQuotation := strings.HasPrefix(after, "' ") || strings.HasPrefix(after, `" `)
	if endsQuotation || standsForValue(field) || !namesSecret(name, field) {
		return false
	}
	isChosen := func(word string) bool { return strings.Contains(word, "PASS") || word == "PWD" || word == "SECRET" }
	return !isPhrase(field) || strings.ContainsAny(field, digits) || slices.ContainsFunc(wordsOf(name), isChosen)
}

// standsForValue reports whether a field is empty, or an option, a reference, an expression, a pattern or a path.
func standsForValue(field string) bool {
	return field == "" || strings.ContainsAny(field[:1], "$`*|()[.<{~^=") || strings.HasPrefix(field, "--") ||
		isPhrase(field) && (field[0] == '/' || strings.ContainsAny(field, "(["))
}

// hasAuthorization reports whether that header is given a value, with a scheme or without.
func hasAuthorization(text string) bool {
	for _, after := range strings.Split(strings.ToLower(text), "authorization:")[1:] {
		for _, scheme := range []string{"bearer", "basic", "token"} {
			after = strings.TrimPrefix(strings.TrimLeft(after, " "), scheme+" ")
		}
		if !strings.HasPrefix(after, "'") && !strings.HasPrefix(after, `"`) && !standsForValue(fieldValue(after)) {
			return true
		}
	}
	return false
}

// passwordOptions take a password, though their names do not say so. Each has its program first.
var passwordOptions = []string{
	"curl -u", "curl --user", "mysql -p", "mysqldump -p", "mariadb -p", "sshpass -p", "login -p", "redis-cli -a",
}

func hasPasswordOption(text string) bool {
	if !strings.Contains(text, " -") {
		return false
	}
	return slices.ContainsFunc(passwordOptions, func(entry string) bool {
		program, option, _ := strings.Cut(entry, " ")
		return strings.Contains(text, program+" ") && givesPassword(strings.Fields(text), program, option)
	})
}

func givesPassword(words []string, program, option string) bool {
	isRunning := false
	for i, word := range words {
		value, isOption := strings.CutPrefix(word, option)
		if !isRunning || !isOption {
			isRunning = isRunning && !strings.ContainsAny(word, ";|&") || path.Base(word[strings.LastIndexAny(word, "!\"'(=`")+1:]) == program
			continue
		}
		// MySQL's clients ask for the password, unless it is joined to the option.
		if value == "" && i+1 < len(words) && !strings.HasPrefix(program, "m") {
			value = words[i+1]
		}
		if program == "curl" {
			_, value, _ = strings.Cut(value, ":")
		}
		if !standsForValue(fieldValue(value)) {
			return true
		}
	}
	return false
}
