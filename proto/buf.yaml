version: v2
lint:
  use: [STANDARD]
  except:
    # Released names, which cannot change.
    - ENUM_ZERO_VALUE_SUFFIX
    - SERVICE_SUFFIX
    # A streaming form shares its messages with the unary one.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [FILE]
