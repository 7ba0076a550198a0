//go:build e2e && !amd64 && !386

package main

var ownForms []form
