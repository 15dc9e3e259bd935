// Spillway is a durable log agent that takes Apache Flume's place.
package main

import "github.com/spillwaylog/spillway/cmd/spillway/cli"

func main() { cli.Main() }
