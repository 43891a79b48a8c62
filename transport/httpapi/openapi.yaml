openapi: 3.1.0
info:
  title: Sluice
  version: "1"
  description: >-
    The resources that Sluice adds to RabbitMQ's management API. Any node
    answers any request. The default vhost is written %2F in a path.
security: [{login: []}]
paths:
  /api/queues/{vhost}/{name}:
    parameters: &queue
      - {$ref: "#/components/parameters/vhost"}
      - {$ref: "#/components/parameters/name"}
    get:
      operationId: getQueue
      summary: Describe a queue, with exact counts
      parameters: [{$ref: "#/components/parameters/consistency"}]
      responses:
        "200": {description: RabbitMQ's fields and these, content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}}
        default: &refusal {$ref: "#/components/responses/Refusal"}
  /api/queues/{vhost}/{name}/browse:
    parameters: *queue
    get:
      operationId: browse
      summary: Read messages by position, changing nothing
      description: The server keeps no cursor. Pass back the reply's start and end, and the last offset plus 1.
      parameters:
        - {name: start, in: query, description: The start in the last reply, schema: &counter {type: integer, format: int64, minimum: 0, default: 0}}
        - {name: end, in: query, description: The end in the last reply, schema: *counter}
        - {name: offset, in: query, description: "Counts from start, or from the queue's own if start and end are 0", schema: *counter}
        - {name: limit, in: query, description: The most messages to return, schema: {type: integer, minimum: 1, default: 1}}
        - name: include
          in: query
          description: States to show besides ready
          explode: false
          schema: {type: array, items: {enum: [unacked, delayed]}}
        - {$ref: "#/components/parameters/selector"}
        - {name: snapshot, in: query, description: Stop at the given end, schema: {type: boolean, default: false}}
        - {name: truncate, in: query, description: Return at most this many bytes of each body, schema: {type: integer, minimum: 1}}
        - {name: queue_id, in: query, description: The queue_id in the last reply, schema: &count {type: integer, format: int64, minimum: 0}}
        - {$ref: "#/components/parameters/consistency"}
      responses:
        "200": {description: No messages means the end, content: {application/json: {schema: {$ref: "#/components/schemas/Browsed"}}}}
        "409": {description: The queue was deleted and declared again, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        default: *refusal
  /api/queues/{vhost}/{name}/query:
    parameters: *queue
    post:
      operationId: query
      summary: Read or take messages in delivery order, waiting if asked to
      parameters:
        - {name: maxEntries, in: query, description: "The most messages. Negative: up to 10,000 or 64 MiB", schema: {type: integer, default: 1}}
        - {name: maxBytes, in: query, description: "The most body bytes together. Negative: no bound. Also called maxSize", schema: {type: integer, default: -1}}
        - {name: consumable, in: query, description: Remove what is returned, schema: {type: boolean, default: false}}
        - {name: waitingDelay, in: query, description: "Milliseconds to wait for a bound to be reached. Negative: without end", schema: {type: integer, default: 0}}
        - {name: lease, in: query, description: Milliseconds after which a consumed message returns unless it is acked, schema: {type: integer, minimum: 1}}
        - {$ref: "#/components/parameters/selector"}
        - {$ref: "#/components/parameters/consistency"}
      responses:
        "200": {description: The messages, content: {application/json: {schema: {$ref: "#/components/schemas/Queried"}}}}
        default: *refusal
  /api/queues/{vhost}/{name}/ack:
    parameters: *queue
    post:
      operationId: ack
      summary: Remove leased messages for good
      requestBody: &receipts {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Receipts"}}}}
      responses: &settled
        "200": {description: How many were still leased, content: {application/json: {schema: {$ref: "#/components/schemas/Settled"}}}}
        default: *refusal
  /api/queues/{vhost}/{name}/nack:
    parameters: *queue
    post: {operationId: nack, summary: Return leased messages at once, requestBody: *receipts, responses: *settled}
  /api/queues/{vhost}/{name}/pause:
    parameters: *queue
    post:
      operationId: pause
      summary: Stop delivery to the queue's consumers
      responses: &done
        "204": {description: Done}
        default: *refusal
  /api/queues/{vhost}/{name}/resume:
    parameters: *queue
    post: {operationId: resume, summary: Resume delivery, responses: *done}
  /api/queues/{vhost}/{name}/move:
    parameters: *queue
    post:
      operationId: move
      summary: Move ready messages to another queue, or dead letters back to theirs
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Move"}}}}
      responses:
        "200": {description: What was moved, content: {application/json: {schema: {$ref: "#/components/schemas/Moved"}}}}
        default: *refusal
  /api/admin/{vhost}:
    parameters: [{$ref: "#/components/parameters/vhost"}]
    post:
      operationId: runAdminCommand
      summary: Run an admin command
      requestBody: {required: true, content: {text/plain: {schema: {type: string}, example: 'get queue/orders/?entries="maxEntries=2"'}}}
      responses:
        "200":
          description: The command's answer
          content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Queried"}, {$ref: "#/components/schemas/Dispatcher"}]}}}
        default: *refusal
  /api/definitions:
    post:
      operationId: importDefinitions
      summary: Import RabbitMQ's definitions in one atomic step (administrator)
      parameters: [{name: skip_unsupported, in: query, description: Leave out what cannot be honoured, schema: {type: boolean, default: false}}]
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: "Imported, with remarks", content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}}
        "204": {description: Imported}
        default: *refusal
  /api/cluster:
    get:
      operationId: getCluster
      summary: List the nodes and name the leader; needs no majority (management)
      responses:
        "200": {description: The cluster as this node sees it, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: *refusal
  /api/cluster/verify:
    get:
      operationId: verifyCluster
      summary: Have every node hash its state at one log index (administrator)
      responses:
        "200": {description: The digests, content: {application/json: {schema: {$ref: "#/components/schemas/Verified"}}}}
        default: *refusal
  /api/cluster/nodes/{id}:
    parameters: [{name: id, in: path, required: true, schema: &text {type: string}}]
    delete: {operationId: removeNode, summary: Remove a node from the cluster (administrator), responses: *done}
  /api/cluster/step-down:
    post: {operationId: stepDown, summary: Have another node lead (administrator), responses: *done}
  /api/backup:
    get:
      operationId: backUp
      summary: Download all that was confirmed before the request (administrator)
      responses:
        "200": {description: A body shorter than its Content-Length has failed, content: {application/octet-stream: {}}}
        default: *refusal
  /api/openapi.json:
    get:
      operationId: describe
      summary: This description
      security: []
      responses: {"200": {description: OpenAPI, content: {application/json: {}}}}
  /healthz:
    get:
      operationId: health
      summary: Whether the process lives
      security: []
      responses: {"200": {description: It does}}
  /readyz:
    get:
      operationId: readiness
      summary: Whether the node is a caught-up member that can commit
      security: []
      responses: {"200": {description: It is}, "503": *refusal}
  /metrics:
    get:
      operationId: metrics
      summary: This node's metrics for Prometheus (monitoring)
      responses:
        "200": {description: Prometheus's text format, content: {text/plain: {}}}
        default: *refusal
components:
  securitySchemes:
    login: {type: http, scheme: basic}
  parameters:
    vhost: {name: vhost, in: path, required: true, schema: *text}
    name: {name: name, in: path, required: true, description: The queue, schema: *text}
    selector: {name: selector, in: query, description: A JMS selector that messages must match, schema: *text}
    consistency:
      name: consistency
      in: query
      description: A local read needs no majority, and may be behind
      schema: {enum: [linearizable, local], default: linearizable}
  responses:
    Refusal:
      description: >-
        400 bad input, 401 no login or no permission, 404 no such thing, 413 too
        large, 429 a queue or a disk is full. After 503 a change may or may not
        have been made.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [error, reason]
      properties: {error: *text, reason: *text}
    Message:
      type: object
      required: [position, offset, state, payload, payload_encoding, properties, exchange, routing_key, redelivered]
      properties:
        position: {<<: *count, description: The queue's end when the message was enqueued}
        offset: {<<: *count, description: Counts from the reply's start}
        state: {enum: [ready, unacked, delayed]}
        payload: *text
        payload_encoding: {enum: [string, base64]}
        properties: {type: object, description: "AMQP's properties, such as content_type and headers"}
        exchange: *text
        routing_key: *text
        redelivered: &flag {type: boolean}
        payload_bytes: {<<: *count, description: "The size of the whole body, in a browse with truncate"}
        truncated: *flag
        receipt: {type: string, description: Settles a message that was taken under a lease}
    Browsed:
      type: object
      required: [queue_id, start, end, missed, messages]
      properties:
        queue_id: &id {<<: *count, description: Tells the queue from an earlier one of its name}
        start: &start {<<: *count, description: "The position of the oldest unsettled message, or end"}
        end: &end {<<: *count, description: The position that the next message will have}
        missed: {<<: *count, description: Positions passed over before the first message}
        messages: &messages {type: array, items: {$ref: "#/components/schemas/Message"}}
    Queried:
      type: object
      required: [start, end, more, messages]
      properties:
        start: *start
        end: *end
        more: {type: boolean, description: Ready messages were left out}
        next_bytes: {<<: *count, description: The size of a first message that alone passes maxBytes}
        messages: *messages
    Receipts:
      type: object
      required: [receipts]
      properties:
        receipts: &texts {type: array, items: *text}
        requeue: {type: boolean, default: true, description: "If false, a nack dead-letters or drops the messages"}
    Settled:
      type: object
      required: [settled]
      properties: {settled: *count}
    Move:
      type: object
      description: It needs either destination or redrive.
      properties: {destination: *text, redrive: *flag, selector: *text, limit: *count}
    Moved:
      type: object
      required: [moved, more]
      properties:
        moved: *count
        more: {type: boolean, description: Messages that were to be moved are left}
        reason: {type: string, description: Why the move stopped early}
        skipped: {<<: *count, description: Messages that a redrive had nowhere to send}
    Dispatcher:
      type: object
      required: [dispatcherActive]
      properties: {dispatcherActive: *flag}
    Imported:
      type: object
      properties:
        skipped: {<<: *texts, description: What was left out under skip_unsupported}
        notes: {<<: *texts, description: "What has no effect here, and needs none"}
    Queue:
      type: object
      additionalProperties: true
      required: [queue_id, start, end, messages_delayed, browsers, paused, refused]
      properties:
        queue_id: *id
        start: *start
        end: *end
        messages_delayed: *count
        browsers: *count
        paused: *flag
        limit:
          type: object
          description: The bounds of a queue that has any
          properties:
            messages: *count
            bytes: *count
            rejects: {type: boolean, description: "Whether a full queue refuses publishes, and does not drop its oldest messages"}
            fullness: {type: number, description: The share used of the nearer bound}
        delete_in_ms: {<<: *count, description: Counts down to the deletion of an idle queue}
        dropped: {type: object, additionalProperties: *count, description: "Messages that left without an acknowledgement, by reason"}
        refused: {<<: *count, description: Publishes turned down because the queue was full}
        topic: {type: string, description: The exchange whose backlog or history the queue is}
    Cluster:
      type: object
      required: [id, leader, nodes]
      properties:
        id: *text
        leader: {type: string, description: Empty while there is none}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
    Node:
      type: object
      required: [id, address, voter, alive, applied_index, term, disk_free, disk_used, disk_low]
      properties:
        id: *text
        address: *text
        voter: *flag
        alive: *flag
        applied_index: *count
        term: *count
        disk_free: *count
        disk_used: *count
        disk_low: *flag
        problem: {type: string, description: "Why it does not serve, or what damage awaits repair"}
    Verified:
      type: object
      required: [index, consistent, digests]
      properties:
        index: *count
        consistent: {type: boolean, description: "Every node has answered, and all alike"}
        digests: &byNode {type: object, additionalProperties: *text}
        errors: *byNode
