dev: {context: dev, profiles: [sandbox], vars: {region: eu-west-1}}
prod: {context: prod, profiles: [sandbox, production], vars: {region: eu-central-1}}
