// This program puts an event in one run and takes it in the next.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/spillwaylog/spillway/dualchannel"
)

func main() {
	ch, err := dualchannel.Open("queue", dualchannel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer ch.Close()
	if os.Args[1] == "put" {
		err = ch.Put(context.Background(), dualchannel.Event{Body: []byte("hello")})
	} else {
		err = ch.Consume(context.Background(), 100, func(events []dualchannel.Event) error {
			_, err := fmt.Printf("%s\n", events[0].Body)
			return err
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}
