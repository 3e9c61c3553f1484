"""The dialogs that manage PACS servers, search them and send results to them."""
